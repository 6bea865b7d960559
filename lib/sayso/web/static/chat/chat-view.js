// The chat's screen: its bar, its conversation and the message box.

import {needsOthers} from "../approvals/calls.js"
import {h} from "../base/view.js"
import {watch} from "../base/watching.js"
import {switchPerson} from "../session/person.js"
import {session} from "../session/session.js"
import {topBar} from "../ui/bar.js"
import {announce, blank, button, iconButton, problem, working} from "../ui/controls.js"
import {confirmed, showDialog} from "../ui/dialog.js"
import {icon, logo} from "../ui/icons.js"
import {later} from "../ui/later.js"
import {chatList, deleteChat} from "./chats.js"
import {composer} from "./composer.js"
import {Earlier} from "./history.js"
import {isAtRest} from "./messages.js"
import {ongoing} from "./ongoing.js"
import {suggestions} from "./parts.js"
import {Scroller} from "./scroller.js"
import {transcript} from "./transcript.js"

const STARTERS = ["What can you help me with?", "Which tools can you use?"]
const ERASED =
	"Its messages are erased for good. The audit trail of calls that needed approval is kept."

export class ChatView {
	#last = {status: "loading"}
	#dragDepth = 0

	constructor({chat}, signal) {
		const {thread, outbox} = chat
		const isWaiting = () => thread.isUnsettled || outbox.draft.sent?.state === "unsure"
		watch({subject: thread.path, look: () => chat.look(), isWaiting, signal})
		thread.follow(signal)
		chat.look()
	}

	view({chat}) {
		const {thread, outbox} = chat
		const messages = [...thread.messages, ...(outbox.sending ? [outbox.sending] : [])]
		const isGone = thread.status === "missing" && !chat.stage.isNew
		const content = [
			!messages.length && !thread.isWorking && thread.status === "missing" && emptyState(chat),
			thread.next && h(Earlier, {load: () => thread.loadEarlier()}),
			transcript(messages, thread, chat),
			h(".activity", activity(chat)),
		]
		const listed = chatList.items.find(({id}) => id === chat.id)
		const lastPrompt = messages.findLast(({role}) => role === "user")
		return h(
			"main.view",
			{...this.#dropTarget(outbox), drawn: () => this.#speak(thread)},
			topBar(
				chat.title || listed?.title || (chat.stage.isNew ? "New chat" : "Chat"),
				thread.messages.length > 0 && tools(chat),
			),
			h(Scroller, {content, lastPromptId: lastPrompt?.id}),
			(!isGone || !outbox.isEmpty) && composer(chat, ongoing(chat)),
			this.#dragDepth > 0 && h(".drop-hint", h("p", icon("attach"), "Drop files to attach them")),
		)
	}

	#dropTarget(outbox) {
		const hasFiles = event => event.dataTransfer.types.includes("Files")
		return {
			ondragenter: event => hasFiles(event) && (this.#dragDepth += 1),
			ondragleave: event => hasFiles(event) && (this.#dragDepth -= 1),
			ondrop: event => {
				this.#dragDepth = 0
				return hasFiles(event) && outbox.attach([...event.dataTransfer.files])
			},
		}
	}

	/** A later reply may come whole between two looks, with no change of status. */
	#speak(thread) {
		const {status, error} = thread
		const [before, last] = [this.#last, thread.messages.at(-1)]
		if (status === before.status && last?.id === before.id) return
		this.#last = {status, id: last?.id}
		const wasAwaited = before.status === "running" || (before.id && before.id !== last?.id)
		const words = isAtRest(thread, last) ? "has answered" : status === "waiting" && "is waiting"
		announce(wasAwaited && words && !error ? `The agent ${words}.` : "")
	}
}

function tools(chat) {
	const path = `${chat.thread.path}/audit`
	const trail = () => later("admin/trail.js", ({Trail}) => h(Trail, {path}))
	const remove = async () => {
		const agreed = confirmed("Delete this chat?", h("p", ERASED), "Delete", () => deleteChat(chat))
		if (await agreed) location.hash = "#/"
	}
	return [
		!session.person.is_guest &&
			iconButton("trail", "Audit trail", () => showDialog("Audit trail", trail)),
		iconButton("trash", "Delete chat", remove),
	]
}

/** What is going on, or what went wrong, below the last message. */
function activity(chat) {
	const {thread, outbox} = chat
	const {status, trouble, error} = thread
	// The message box says the same when a message didn't go.
	if (trouble && !outbox.problem) return problem(trouble.message, () => thread.sync())
	if (thread.isStopping) return working("Stopping…")
	if (outbox.sending) return working("Sending…")
	const last = thread.messages.at(-1)
	const mayRetry = status !== "waiting" || isAtRest(thread, last)
	if (error) return problem(error.message, mayRetry && (() => chat.retry()))
	if (trouble) return null
	if (status === "loading") return working("Loading…")
	if (status === "running") return working("Working…")
	const waits = thread.waits.filter(wait => wait.message_id === last?.id)
	if (!waits.length || !waits.every(needsOthers)) return null
	const isForARole = session.ways.local && waits.some(wait => wait.role)
	return h(
		"p.hint",
		// A loop's own question can't outlast its reply, so the server takes no message meanwhile.
		waits.every(wait => wait.call_id) && "You can go on chatting, or leave. ",
		"The answer will be here. ",
		isForARole && button("Switch person", switchPerson, {kind: "link"}),
	)
}

function emptyState(chat) {
	if (!chat.stage.isNew) {
		return blank(
			icon("alert"),
			"This chat isn’t here",
			h("p", "It was deleted, or it belongs to someone else."),
			h("a.button.plain", {href: "#/"}, "Start a new chat"),
		)
	}
	return blank(
		logo(),
		"What needs doing?",
		h("p", "The agent can act for you. Anything that needs approval waits for a person’s say-so."),
		suggestions(session.suggestions.length ? session.suggestions : STARTERS, chat),
	)
}
