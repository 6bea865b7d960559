// A list of messages, with what happened between them.

import {removedCalls} from "../approvals/calls.js"
import {h, lazy} from "../base/view.js"
import {time} from "../ui/controls.js"
import {Prompt} from "./prompt.js"
import {reply} from "./reply.js"

const LONG_PAUSE_MS = 3_600_000

/** `thread` says how things stand. Without a `chat` to act in, the messages are only for reading. */
export function transcript(messages, thread, chat) {
	const removed = [...(thread.removedCalls ?? [])]
	const rows = []
	let prompt = null
	messages.forEach((message, at) => {
		const [before, after] = [messages[at - 1], messages[at + 1]]
		const isPrompt = message.role === "user"
		if (isPrompt) prompt = message
		// A message that is being written has no time yet, and comes after everything.
		const isLater = call => call.at > (message.created_at ?? "9")
		const count = removed.length - removed.filter(isLater).length
		if (count) rows.push(removedCalls(removed.splice(0, count)))
		if (isPrompt && followsPause(message, before)) {
			rows.push(h("p.moment", {key: message.id}, time(message.created_at)))
		}
		const turn = {prompt, thread, chat, isLast: !after}
		const view = isPrompt ? () => h(Prompt, {message, chat}) : () => reply(message, turn)
		rows.push(lazy(`${message.role} ${message.id}`, after && message, view))
		const isOver = after || (thread.status === "idle" && !thread.error)
		if (chat && isPrompt && isOver && after?.role !== "assistant") rows.push(reply(null, turn))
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
