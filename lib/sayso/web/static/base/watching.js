// When to look for other people's changes. Every request is billed, so as seldom as will do.

import {ROOT} from "./site.js"

const LONGEST_WAIT_MS = 120_000
const GIVE_UP_AFTER_MS = 3_600_000

const tabs = new BroadcastChannel(ROOT)
let activeAt = Date.now()

/** Tabs of one browser tell each other of changes, which costs no request. */
export const tellTabs = subject => tabs.postMessage(subject)

export function onTabs(subject, listener, signal) {
	tabs.addEventListener("message", ({data}) => data === subject && listener(), {signal})
}

/**
 * Calls `look` when the tab is shown again, comes back online or hears of `subject`. While
 * `isWaiting()` it also does so `every` so often: less and less while nobody touches the page,
 * and never while it is hidden.
 */
export function watch({subject, look, isWaiting, every = 3000, signal}) {
	let lookedAt = Date.now()
	const lookNow = () => {
		if (document.hidden) return
		lookedAt = Date.now()
		look()
	}
	const timer = setInterval(() => {
		const idle = lookedAt - activeAt
		const wait = Math.max(every, Math.min(idle, LONGEST_WAIT_MS))
		if (!isWaiting()) lookedAt = Date.now()
		else if (idle < GIVE_UP_AFTER_MS && Date.now() - lookedAt >= wait) lookNow()
	}, 500)
	signal.addEventListener("abort", () => clearInterval(timer))
	document.addEventListener("visibilitychange", lookNow, {signal})
	addEventListener("online", lookNow, {signal})
	onTabs(subject, lookNow, signal)
}

for (const type of ["pointerdown", "pointermove", "keydown", "visibilitychange"]) {
	document.addEventListener(type, () => (activeAt = Date.now()), {passive: true})
}
