// One chat, and all that its owner can do in it. It outlives its view, as its requests do.

import {hasStarted} from "../approvals/calls.js"
import {decideByRoute} from "../approvals/decisions.js"
import {call} from "../base/api.js"
import {draftOf} from "../base/drafts.js"
import {pathOf} from "../base/site.js"
import {h, redraw} from "../base/view.js"
import {isMine} from "../session/session.js"
import {confirmed} from "../ui/dialog.js"
import {mayGoBackTo} from "./going-back.js"
import {approvalsOf, titleOf, userMessage} from "./messages.js"
import {Outbox} from "./outbox.js"
import {Thread} from "./thread.js"

const WILL_NOT_RUN = "It will go no further. You can ask for it again."
const UNKNOWN = "Withdrawing doesn’t undo what has started, so its outcome will be unknown."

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

	/** Null while the first message is on a page that hasn't been read. */
	get title() {
		if (this.thread.next) return null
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

	withdraw(wait) {
		const remove = () => this.thread.remove(pathOf("approvals", wait.id))
		const what = hasStarted(wait) ? UNKNOWN : WILL_NOT_RUN
		return confirmed("Withdraw this?", h("p", what), "Withdraw", remove)
	}

	withdrawAll() {
		const what = `Nothing that this chat waits for will go any further. ${UNKNOWN}`
		return confirmed("Withdraw all?", h("p", what), "Withdraw all", () => this.thread.stop())
	}

	async revoke(grant) {
		this.problem = null
		await this.thread.remove(pathOf("grants", grant.id)).catch(error => (this.problem = error))
	}

	retry() {
		return this.#act(() => this.thread.goOn())
	}

	/** Rejects if it wasn't saved, and the draft stays. */
	async saveEdit() {
		const {draft} = this.outbox
		const {edit} = draft
		const kept = this.thread.find(edit.id).parts.filter(part => part.type !== "text")
		if (!(await mayGoBackTo(edit.id, this.thread, "Save anyway"))) return
		edit.isSent = true
		await this.thread.send(userMessage(edit.id, edit.text, kept))
		draft.edit = null
	}

	/** Without a `reply`, it asks for the answer that never came. */
	regenerate(prompt, reply) {
		return this.#act(async () => {
			if (!(await mayGoBackTo(prompt.id, this.thread, "Regenerate anyway"))) return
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
		const isPlain = approval.kind === "approval" && !verdict.input && !verdict.remember
		if (!isPlain || thread.status !== "waiting" || !find(thread.messages.at(-1))) {
			return decideByRoute(approval, verdict, () => thread.sync())
		}
		await thread.goOn({id: approval.id, approved: verdict.granted, reason: verdict.reason})
		// A stream doesn't say whether a vote counted, but the votes do.
		const after = thread.messages.map(find).find(Boolean)
		return after && {...after, counted: [...after.votes, ...after.voided_votes].some(isMine)}
	}

	async #act(action) {
		if (this.#isActing || this.isBusy) return
		this.#isActing = true
		this.problem = null
		await action().catch(error => (this.problem = error))
		this.#isActing = false
		redraw()
	}
}
