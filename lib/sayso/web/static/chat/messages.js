// Reading messages, and writing the ones that the server is sent.

import {withContents} from "../ui/files.js"

const NEVER_STARTED = ["not-run", "superseded", "denied", "expired"]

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

export function titleOf(prompt) {
	const names = partsOfType(prompt, "file").map(part => part.filename ?? "A file")
	return (wordsOf(prompt).trim() || names.join(", ")).slice(0, 120)
}

/** The approved calls in these messages that may have taken effect. */
export const startedCalls = messages =>
	messages.flatMap(message =>
		approvalsOf(message)
			.filter(({status, outcome}) => status === "approved" && !NEVER_STARTED.includes(outcome))
			.map(({tool, call_id, outcome, votes}) => {
				const {input} = message.parts.find(part => part.toolCallId === call_id)
				return {tool, input, outcome, at: votes.at(-1)?.at}
			}),
	)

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
		if (!part.state?.startsWith("approval-")) return part
		const isDecided = part.approval.id === decision?.id
		return isDecided
			? {...part, state: "approval-responded", approval: decision}
			: {...part, state: "approval-requested"}
	}
	return {id, role, parts: parts.map(known)}
}
