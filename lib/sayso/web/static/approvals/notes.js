// What a person who is deciding is told of what others did meanwhile.

import {stringify} from "../base/json.js"
import {h} from "../base/view.js"
import {listed} from "../base/words.js"
import {notice} from "../ui/controls.js"
import {icon} from "../ui/icons.js"
import {visible} from "../ui/values.js"

const SHOWN_CHARACTERS = 60
const CHANGED = "Someone changed the arguments. Read them again, then decide."

const voters = votes => visible(listed(votes.map(vote => vote.by)))

export function lateNote({status, votes}) {
	if (status === "expired") return "This has expired."
	if (status === "superseded") return "This was withdrawn."
	const deciding = status === "denied" ? votes.slice(-1) : votes
	return [`This was already ${status} by `, voters(deciding), ", and a decision is final."]
}

export const voidingNote = ({votes}) =>
	votes.length > 0 &&
	notice(voters(votes), " approved the arguments as they stand. Your changes would void that.")

/** How the arguments differ from those that this person first saw. */
export function changeNote(before, after, wasVotedOn) {
	const item = ([path, ...words]) => h("li", h("code", visible(path)), words)
	return h(
		".notice",
		{key: after.id, role: "alert"},
		icon("alert"),
		h(
			"div",
			h("p", wasVotedOn && "Your vote didn’t count. ", CHANGED),
			h("ul", changes(before.input, after.input, []).map(item)),
		),
	)
}

/** Each is a dotted path, and then what happened there. */
function changes(old, now, path) {
	if (stringify(old) === stringify(now)) return []
	if ([old, now].every(each => each && Object.getPrototypeOf(each) === Object.prototype)) {
		const [olds, nows] = [old, now].map(each => new Map(Object.entries(each)))
		const names = [...new Set([...olds.keys(), ...nows.keys()])]
		return names.flatMap(name => changes(olds.get(name), nows.get(name), [...path, name]))
	}
	if (now === undefined) return [[path.join("."), " was removed"]]
	if (old === undefined) return [[path.join("."), " was added: ", brief(now)]]
	return [[path.join("."), " was ", brief(old), ", and is now ", brief(now)]]
}

function brief(value) {
	const text = stringify(value)
	return visible(text.length > SHOWN_CHARACTERS ? `${text.slice(0, SHOWN_CHARACTERS)}…` : text)
}
