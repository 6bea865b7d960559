// A list of messages, with what happened between them.

import {removedCalls} from "../approvals/calls.js"
import {h, lazy} from "../base/view.js"
import {time} from "../ui/controls.js"
import {isAtRest} from "./messages.js"
import {Prompt} from "./prompt.js"
import {reply} from "./reply.js"

const LONG_PAUSE_MS = 3_600_000

/**
 * `thread` says how things stand: its `status` and `waits`, and whether gated calls are `brief`
 * rows in place of cards. Without a `chat` to act in, the messages are only for reading.
 */
export function transcript(messages, thread, chat) {
	const removed = [...(thread.removedCalls ?? [])]
	const rows = []
	let prompt = null
	messages.forEach((message, at) => {
		const [before, after] = [messages[at - 1], messages[at + 1]]
		const isPrompt = message.role === "user"
		if (isPrompt) prompt = message
		// A message that is being written has no time yet, and comes after everything.
		const isAfter = call => call.at > (message.created_at ?? "9")
		const count = removed.length - removed.filter(isAfter).length
		if (count) rows.push(removedCalls(removed.splice(0, count)))
		const isLaterReply = Boolean(message.metadata?.reports)
		if (isLaterReply) rows.push(h("p.moment.hint", "An update · ", time(message.created_at)))
		if (isPrompt && followsPause(message, before)) {
			rows.push(h("p.moment", {key: message.id}, time(message.created_at)))
		}
		const isOver = Boolean(after) || isAtRest(thread, message)
		const turn = {prompt: !isLaterReply && prompt, thread, chat, isLast: !after, isOver}
		const view = isPrompt ? () => h(Prompt, {message, chat}) : () => reply(message, turn)
		rows.push(lazy(`${message.role} ${message.id}`, after && message, view))
		const isAnswered = after?.role === "assistant" && !after.metadata?.reports
		if (chat && isPrompt && !isAnswered && isOver && (after || !thread.error)) {
			rows.push(reply(null, turn))
		}
	})
	return h(
		".transcript",
		{"data-status": thread.status},
		rows,
		removed.length > 0 && removedCalls(removed),
	)
}

const followsPause = (message, before) =>
	!before || Date.parse(message.created_at) - Date.parse(before.created_at) > LONG_PAUSE_MS
