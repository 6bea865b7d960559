// Editing a message, or regenerating its answer, removes all that came after. This asks first.

import {approvalIn, needsOthers, outcomeOf, removalWarning} from "../approvals/calls.js"
import {confirmed} from "../ui/dialog.js"
import {toolOf} from "./messages.js"

const NEVER_STARTED = ["not-run", "superseded", "denied", "expired"]

/** A call may have been approved elsewhere since the last look, so it looks first. */
export async function mayGoBackTo(promptId, thread, label) {
	await thread.sync()
	if (thread.trouble) throw thread.trouble
	const at = thread.messages.findIndex(({id}) => id === promptId)
	if (at < 0) throw new Error("That message was removed elsewhere.")
	const calls = thread.messages.slice(at).flatMap(message => callsAtStake(message, thread.waits))
	return !calls.length || confirmed("This won’t undo what ran", removalWarning(calls), label)
}

/** The gated calls that may have taken effect, and any that wait for someone or something else. */
function callsAtStake(message, waits) {
	const others = waits.filter(wait => wait.message_id === message.id && needsOthers(wait))
	const partOf = ({call_id}) => message.parts.find(part => part.toolCallId === call_id)
	const waiting = others.map(wait => ({tool: wait.tool, input: partOf(wait)?.input, open: true}))
	const isWaiting = part => others.some(wait => partOf(wait) === part)
	const started = message.parts.flatMap(part => (isWaiting(part) ? [] : allowed(part, message)))
	return [...started.filter(({outcome}) => !NEVER_STARTED.includes(outcome)), ...waiting]
}

/** The part's call, if a person or a grant allowed it. A guest has only the request for it. */
function allowed(part, message) {
	if (part.type === "data-request" && part.data?.status === "approved") {
		return [{outcome: part.data.outcome}]
	}
	const approval = approvalIn(message, part)
	if (approval?.status !== "approved" && !message.metadata?.granted?.[part.toolCallId]) return []
	const outcome = approval?.outcome ?? outcomeOf(part, message)
	return [{tool: toolOf(part), input: part.input, outcome, at: approval?.votes.at(-1)?.at}]
}
