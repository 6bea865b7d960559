// The tab's storage. It may be full, or denied to a frame, and the page works on without it.

import {ROOT} from "./site.js"

const PREFIX = `${ROOT} `

function attempt(action) {
	try {
		return action(sessionStorage)
	} catch {
		return null
	}
}

export const storage = {
	get: name => attempt(store => store.getItem(PREFIX + name)),
	set: (name, text) => attempt(store => store.setItem(PREFIX + name, text)),
	remove: name => attempt(store => store.removeItem(PREFIX + name)),
	names: () =>
		(attempt(Object.keys) ?? [])
			.filter(key => key.startsWith(PREFIX))
			.map(key => key.slice(PREFIX.length)),
}
