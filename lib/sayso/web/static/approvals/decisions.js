// Posting decisions to the approvals' own routes.

import {call, pause} from "../base/api.js"
import {pathOf} from "../base/site.js"
import {tellTabs} from "../base/watching.js"
import {approvalsChanged} from "./inbox.js"

/** The answer comes when the turn stops. By this time, the vote itself has been stored. */
const FIRST_LOOK_MS = 600
const MOST_AT_ONCE = 256

/** Resolves to the approval as it then stands. `look()` renews the caller's own view of it. */
export const decideByRoute = ({id, thread_id}, verdict, look) =>
	whileLooking([thread_id], look, async () => {
		// Repeating a decision is harmless, and carries on a turn that ran out of time.
		for (;;) {
			const answer = await call(pathOf("approvals", id), {body: verdict})
			if (!answer.continue) return answer
			await pause(200)
		}
	})

/** Gives each approval the same verdict, and resolves to a result for each. */
export function decideMany(approvals, verdict, look) {
	const waiting = approvals.map(({id}) => ({id, ...verdict}))
	const threadIds = new Set(approvals.map(each => each.thread_id))
	return whileLooking(threadIds, look, async () => {
		const results = []
		while (waiting.length) {
			const body = {decisions: waiting.splice(0, MOST_AT_ONCE)}
			results.push(...(await call("approvals", {body})).results)
		}
		return results
	})
}

async function whileLooking(threadIds, look, post) {
	const timer = setTimeout(look, FIRST_LOOK_MS)
	try {
		return await post()
	} finally {
		clearTimeout(timer)
		for (const id of threadIds) tellTabs(pathOf("chat", id))
		approvalsChanged()
		await look()
	}
}
