// The chat's screen: its bar, its conversation and the message box.

import {h} from "../base/view.js"
import {watch} from "../base/watching.js"
import {switchPerson} from "../session/person.js"
import {session} from "../session/session.js"
import {topBar} from "../ui/bar.js"
import {announce, blank, button, iconButton, problem, working} from "../ui/controls.js"
import {confirmed, showDialog} from "../ui/dialog.js"
import {icon, logo} from "../ui/icons.js"
import {later} from "../ui/later.js"
import {deleteChat} from "./chats.js"
import {composer} from "./composer.js"
import {approvalsOf} from "./messages.js"
import {suggestions} from "./parts.js"
import {Scroller} from "./scroller.js"
import {transcript} from "./transcript.js"

const STARTERS = ["What can you help me with?", "Which tools can you use?"]
const SPOKEN = {idle: "The agent has answered.", waiting: "The agent is waiting for a decision."}
const ERASED =
	"Its messages are erased for good. The audit trail of calls that needed approval is kept."

export class ChatView {
	#lastStatus = null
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
			transcript(messages, thread, chat),
			h(".activity", activity(chat)),
		]
		const lastPrompt = messages.findLast(({role}) => role === "user")
		return h(
			"main.view",
			{...this.#dropTarget(outbox), drawn: () => this.#speak(thread)},
			topBar(
				chat.title || (chat.stage.isNew ? "New chat" : "Chat"),
				thread.messages.length > 0 && tools(chat),
			),
			h(Scroller, {content, lastPromptId: lastPrompt?.id}),
			(!isGone || !outbox.isEmpty) && composer(chat),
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

	#speak({status, error}) {
		if (status === this.#lastStatus) return
		announce((this.#lastStatus === "running" && !error && SPOKEN[status]) || "")
		this.#lastStatus = status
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
	if (error) return problem(error.message, status !== "waiting" && (() => chat.retry()))
	if (trouble) return null
	if (status === "loading") return working("Loading…")
	if (status === "running") return working("Working…")
	const isForOthers = approval => approval.status === "pending" && approval.role
	if (!approvalsOf(thread.messages.at(-1)).some(isForOthers)) return null
	return h(
		"p.hint",
		"This waits for someone else. ",
		session.ways.local
			? button("Switch person", switchPerson, {kind: "link"})
			: "Stop withdraws it.",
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
