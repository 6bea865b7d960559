// What a person has begun and the server doesn't have yet. A draft is a plain object to change
// at will. It outlasts its view, a reload and a lapsed sign-in, and is that person's alone.

import {parse, stringify} from "./json.js"
import {storage} from "./storage.js"

const drafts = new Map()
/** Each draft as it began, in JSON. One that is still so isn't worth storing. */
const blanks = new Map()
let owner = null

export function restoreDrafts(person) {
	owner = person
	for (const [name, draft] of parse(storage.get(`drafts ${owner}`) ?? "[]")) drafts.set(name, draft)
}

export function draftOf(name, blank) {
	if (!blanks.has(name)) blanks.set(name, stringify(blank))
	if (!drafts.has(name)) drafts.set(name, blank)
	return drafts.get(name)
}

/** The drafts whose names begin so, each with the rest of its name. */
export const draftsNamed = prefix =>
	[...drafts]
		.filter(([name]) => name.startsWith(prefix))
		.map(([name, draft]) => [name.slice(prefix.length), draft])

export function eraseDrafts() {
	owner = null
	for (const name of storage.names()) if (name.startsWith("drafts ")) storage.remove(name)
}

function store() {
	if (!owner) return
	const name = `drafts ${owner}`
	const begun = [...drafts].filter(([each, draft]) => stringify(draft) !== blanks.get(each))
	// Attached files may not fit. The first write then stands, which has all but their contents.
	const isFile = value => value?.mediaType && value.url?.startsWith?.("data:")
	const withoutContents = value => (isFile(value) ? {...value, url: null} : value)
	storage.set(name, stringify(begun, withoutContents))
	storage.set(name, stringify(begun))
}

addEventListener("pagehide", store)
document.addEventListener("visibilitychange", store)
