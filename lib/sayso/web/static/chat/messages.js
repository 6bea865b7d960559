// Reading messages, and writing the ones that the server is sent.

import {withContents} from "../ui/files.js"

const STAND_IN = "[Waiting. This call has no result yet.]"

export const partsOfType = (message, type) => message.parts.filter(part => part.type === type)

export const wordsOf = message =>
	partsOfType(message, "text")
		.map(part => part.text)
		.join("\n\n")

export const answerTexts = messages =>
	messages
		.filter(message => message.role === "assistant")
		.flatMap(message => partsOfType(message, "text").map(part => part.text))

export const approvalsOf = message => Object.values(message?.metadata?.approvals ?? {})

export const toolOf = part => part.type.slice("tool-".length)

/** An output that says only that the call hasn't ended. */
export const isStandIn = ({state, output}) => state === "output-available" && output === STAND_IN

/** A tool may emit any data under this name too, so the shape is checked. */
export const isAgentStep = ({type, data}) =>
	type === "data-agent" && typeof data?.text === "string" && Array.isArray(data.calls)

/** Each is `{text, calls}`. */
export const agentSteps = (message, callId) =>
	message.parts
		.filter(part => isAgentStep(part) && part.data.toolCallId === callId)
		.map(part => part.data)

/** For an approval, a question, a guest's request or a wait. */
export const isOpen = ({status, outcome}) =>
	status === "pending" || (status === "approved" && !outcome)

/** Whether nothing in it can change any more. */
export const isSettled = message =>
	!message.parts.some(part =>
		part.toolCallId
			? isStandIn(part) || !part.state.startsWith("output-")
			: isOpen(part.data ?? {}),
	)

/** Whether the last turn is over, whatever earlier ones still do or wait for. */
export const isAtRest = ({status, waits, isForEarlier}, last) =>
	(["idle", "waiting"].includes(status) || isForEarlier) &&
	!waits.some(wait => wait.message_id === last?.id)

export function titleOf(prompt) {
	const names = partsOfType(prompt, "file").map(part => part.filename ?? "A file")
	return (wordsOf(prompt).trim() || names.join(", ")).slice(0, 120)
}

export const userMessage = (id, text, otherParts) => ({
	id,
	role: "user",
	parts: [...otherParts, ...(text.trim() ? [{type: "text", text: text.trim()}] : [])],
})

/**
 * A message as it is posted. A prompt goes whole. A reply says only how much of it the page has,
 * and carries no decision but `decision`: `{id, approved, reason}`.
 */
export async function posted({id, role, parts}, decision) {
	if (role === "user") return {id, role, parts: await Promise.all(parts.map(withContents))}
	const known = ({output, ...part}) => {
		if (output === STAND_IN) return {...part, output}
		if (!part.state?.startsWith("approval-")) return part
		const isDecided = part.approval.id === decision?.id
		return isDecided
			? {...part, state: "approval-responded", approval: decision}
			: {...part, state: "approval-requested"}
	}
	return {id, role, parts: parts.map(known)}
}
