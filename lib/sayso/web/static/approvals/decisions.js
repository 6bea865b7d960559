// Posting a decision to the approval's own route.

import {call, pause} from "../base/api.js"
import {pathOf} from "../base/site.js"
import {tellTabs} from "../base/watching.js"
import {approvalsChanged} from "./inbox.js"

/** The answer comes when the turn stops. By this time, the vote itself has been stored. */
const FIRST_LOOK_MS = 600

/** Resolves to the approval as it then stands. `look()` renews the caller's own view of it. */
export async function decideByRoute({id, thread_id}, verdict, look) {
	const timer = setTimeout(look, FIRST_LOOK_MS)
	try {
		// Repeating a decision is harmless, and carries on a turn that ran out of time.
		for (;;) {
			const answer = await call(pathOf("approvals", id), {body: verdict})
			if (!answer.continue) return answer
			await pause(200)
		}
	} finally {
		clearTimeout(timer)
		tellTabs(pathOf("chat", thread_id))
		approvalsChanged()
		await look()
	}
}
