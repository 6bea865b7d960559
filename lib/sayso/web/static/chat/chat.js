// One chat, and all that its owner can do in it. It outlives its view, as its requests do.

import {removalWarning} from "../approvals/calls.js"
import {decideByRoute} from "../approvals/decisions.js"
import {call} from "../base/api.js"
import {draftOf} from "../base/drafts.js"
import {redraw} from "../base/view.js"
import {confirmed} from "../ui/dialog.js"
import {approvalsOf, startedCalls, titleOf, userMessage} from "./messages.js"
import {Outbox} from "./outbox.js"
import {Thread} from "./thread.js"

export class Chat {
	/** Why the last action failed, but for sending and deciding, which have places of their own. */
	problem = null
	#isActing = false

	constructor(id, isNew) {
		this.id = id
		/** `isNew` until the server has it, and `isBegun` from the first try to send. */
		this.stage = draftOf(`chat ${id}`, {isNew: false, isBegun: false})
		this.stage.isNew ||= isNew
		this.thread = new Thread(id, this.stage.isNew && !this.stage.isBegun)
		this.outbox = new Outbox(this.thread)
		const noteIfKnown = () => {
			if (this.thread.messages.length) Object.assign(this.stage, {isNew: false, isBegun: false})
		}
		for (const type of ["read", "changed"]) this.thread.addEventListener(type, noteIfKnown)
	}

	/** Nothing has been sent, so there is nothing to ask the server about. */
	get isUntouched() {
		return this.stage.isNew && !this.stage.isBegun
	}

	get title() {
		const first = this.thread.messages[0] ?? this.outbox.unconfirmed
		return first && titleOf(first)
	}

	get isBusy() {
		return this.thread.isWorking || this.thread.status === "loading"
	}

	look() {
		if (!this.isUntouched) this.thread.sync()
	}

	async send(suggestion) {
		this.problem = null
		if (!suggestion && this.outbox.isEmpty && !this.outbox.isAttaching) return
		if (this.isBusy) {
			if (!suggestion) this.problem = {message: "Wait for this answer, or stop it.", isForNow: true}
			return
		}
		if (this.isUntouched) {
			this.stage.isBegun = true
			history.replaceState(null, "", `#/${this.thread.path}`)
		}
		await this.outbox.send(suggestion)
	}

	async stop() {
		this.problem = null
		this.outbox.cancelResending()
		await this.thread.stop().catch(error => (this.problem = error))
	}

	retry() {
		return this.#act(() => this.thread.goOn())
	}

	/** Rejects if it wasn't saved, and the draft stays. */
	async saveEdit() {
		const {draft} = this.outbox
		const {edit} = draft
		const kept = this.thread.find(edit.id).parts.filter(part => part.type !== "text")
		if (!(await this.#mayCutAt(edit.id, "Save anyway"))) return
		edit.isSent = true
		await this.thread.send(userMessage(edit.id, edit.text, kept))
		draft.edit = null
	}

	/** Without a `reply`, it asks for the answer that never came. */
	regenerate(prompt, reply) {
		return this.#act(async () => {
			if (!(await this.#mayCutAt(prompt.id, "Regenerate anyway"))) return
			const options = {trigger: "regenerate-message", messageId: reply?.id}
			await this.thread.send(prompt, options)
		})
	}

	async rate(reply, rating) {
		try {
			const body = {messageId: reply.id, rating}
			reply.feedbacks = [await call(`${this.thread.path}/feedback`, {body})]
		} catch (error) {
			this.problem = error
		}
	}

	/**
	 * Resolves to the approval as it then stands. A plain yes or no goes with the reply, so that
	 * the rest of that streams from the instance that writes it.
	 */
	async decide(approval, verdict) {
		const {thread} = this
		const find = message => approvalsOf(message).find(each => each.id === approval.id)
		const isPlain = approval.kind === "approval" && !verdict.input
		if (!isPlain || thread.status !== "waiting" || !find(thread.messages.at(-1))) {
			return decideByRoute(approval, verdict, () => thread.sync())
		}
		await thread.goOn({id: approval.id, approved: verdict.granted, reason: verdict.reason})
		return thread.messages.map(find).find(Boolean)
	}

	async #act(action) {
		if (this.#isActing || this.isBusy) return
		this.#isActing = true
		this.problem = null
		await action().catch(error => (this.problem = error))
		this.#isActing = false
		redraw()
	}

	/** A call may have been approved elsewhere since the last look, so it looks first. */
	async #mayCutAt(promptId, label) {
		const {thread} = this
		await thread.sync()
		if (thread.trouble) throw thread.trouble
		const at = thread.messages.findIndex(({id}) => id === promptId)
		if (at < 0) throw new Error("That message was removed elsewhere.")
		const calls = startedCalls(thread.messages.slice(at))
		return !calls.length || confirmed("This won’t undo what ran", removalWarning(calls), label)
	}
}
