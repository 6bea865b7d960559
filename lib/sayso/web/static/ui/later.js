// Views that few people open, which are fetched when first shown.
// `modules` and `VERSION` come from the server's linker, in linking.py.

import {Remote} from "../base/remote.js"
import {ROOT} from "../base/site.js"
import {h} from "../base/view.js"
import {progressOf} from "./controls.js"

const FAILED = "This couldn’t be loaded. If it fails again, the app has been updated: reload it."

const parts = new Map()
// A browser remembers that an address failed, so each new try needs its own.
let failures = 0

/** `later("admin/trail.js", ({Trail}) => h(Trail))`, with a path from the static folder. */
export function later(path, view) {
	if (!parts.has(path)) {
		parts.set(path, new Remote(() => load(path)))
		parts.get(path).load()
	}
	const part = parts.get(path)
	return part.data ? view(part.data) : h("div", progressOf(part))
}

async function load(path) {
	try {
		const link = await import(`${ROOT}static/${VERSION}/${path}?${failures}`)
		return link.default(modules)
	} catch (cause) {
		failures += 1
		throw new Error(FAILED, {cause})
	}
}
