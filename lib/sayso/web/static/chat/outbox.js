// What a person is writing in one thread, from the first keystroke until the server has it.
//
// A message keeps its id for as long as it may have landed, so that sending it again can't make
// a second turn. It is given up only when the history shows it.

import {isRefusal} from "../base/api.js"
import {draftOf} from "../base/drafts.js"
import {newId} from "../base/json.js"
import {redraw} from "../base/view.js"
import {attachment} from "./attachments.js"
import {userMessage, wordsOf} from "./messages.js"

/** A message that a reload cut off is sent again by itself for this long. */
const RESEND_WITHIN_MS = 120_000
const ARRIVED = "Your earlier message did arrive. What is below has not been sent."
const NOT_SENT = "This message was not sent."
const EDIT_MOVED = "The message that you were editing is gone. Your text is below."

const isSameText = (a, b) => a.trim().split(/\s+/).join() === b.trim().split(/\s+/).join()

export class Outbox {
	/** `{message, canRetry}` */
	problem = null
	#thread
	#isBusy = false
	#attaching = Promise.resolve()
	#unreadFiles = 0

	constructor(thread) {
		this.#thread = thread
		/**
		 * `sent` is `{id, text, files, at, state}`: `sending`, `refused`, or `unsure` if nobody said.
		 * `edit` is `{id, text}`, for an earlier message.
		 */
		this.draft = draftOf(`message ${thread.id}`, {text: "", files: [], sent: null, edit: null})
		thread.addEventListener("read", () => this.#compareWithHistory())
	}

	get isEmpty() {
		return !this.draft.text.trim() && !this.draft.files.length
	}

	get isAttaching() {
		return this.#unreadFiles > 0
	}

	/** The message that is on its way. */
	get sending() {
		return this.draft.sent?.state === "sending" ? messageOf(this.draft.sent) : null
	}

	/** The last message that isn't known to have landed. */
	get unconfirmed() {
		return this.draft.sent && messageOf(this.draft.sent)
	}

	/** One at a time, since each counts towards the limit of the next. */
	attach(files) {
		this.problem = null
		this.#unreadFiles += files.length
		for (const file of files) this.#attaching = this.#attaching.then(() => this.#attachOne(file))
		return this.#attaching
	}

	detach(part) {
		this.draft.files = this.draft.files.filter(each => each !== part)
		this.problem = null
	}

	/** Sends what has been written or, leaving that alone, a `suggestion`. */
	async send(suggestion) {
		if (this.#isBusy) return
		this.#isBusy = true
		try {
			this.problem = null
			await this.#attaching
			if (this.problem || !(await this.#isStillUnsent())) return
			if (suggestion) await this.#deliver(suggestion, [])
			else await this.#deliverDraft()
		} finally {
			this.#isBusy = false
		}
	}

	/** After a reload, finds out what became of a message that was on its way. */
	async resume() {
		const {sent} = this.draft
		await this.#thread.sync()
		if (this.draft.sent !== sent || sent.state !== "sending") return
		const isWhole = sent.files.every(part => part.url)
		const isWanted = Date.now() - sent.at < RESEND_WITHIN_MS
		if (isWhole && isWanted && !this.#thread.trouble) await this.#deliver(sent.text, sent.files)
		else this.#giveBack(new Error(NOT_SENT))
		redraw()
	}

	/** After a Stop, a reload must not send the message again. */
	cancelResending() {
		if (this.draft.sent) this.draft.sent.at = 0
	}

	async #attachOne(file) {
		try {
			const part = await attachment(file, this.draft.files)
			const isReplaced = old => !old.url && old.filename === part.filename
			this.draft.files = [...this.draft.files.filter(old => !isReplaced(old)), part]
		} catch (error) {
			this.problem = {message: `${this.problem?.message ?? ""} ${error.message}`.trim()}
		}
		this.#unreadFiles -= 1
	}

	async #isStillUnsent() {
		if (this.draft.sent?.state !== "unsure") return true
		await this.#thread.sync()
		const {trouble} = this.#thread
		if (trouble) this.problem = {message: trouble.message, canRetry: true}
		return Boolean(this.draft.sent) && !trouble
	}

	async #deliverDraft() {
		const {text, files} = this.draft
		const gone = files.find(part => !part.url)
		if (gone) this.problem = {message: `Attach ${gone.filename} again, or remove it.`}
		if (gone || this.isEmpty) return
		Object.assign(this.draft, {text: "", files: []})
		await this.#deliver(text, files)
	}

	async #deliver(text, files) {
		const earlier = this.draft.sent
		const sent = {id: earlier?.id ?? newId(), text, files, at: Date.now(), state: "sending"}
		this.draft.sent = sent
		try {
			await this.#thread.send(messageOf(sent))
			this.draft.sent = null
		} catch (error) {
			if (!this.draft.sent) return
			// The id is of a message that did land, and has since been edited away.
			if (error.code === "stale") sent.id = newId()
			this.#giveBack(error, isRefusal(error) && (!earlier || earlier.state === "refused"))
		}
	}

	#giveBack(error, isCertain) {
		const {sent} = this.draft
		sent.state = isCertain ? "refused" : "unsure"
		this.#putFirst(sent.text)
		this.draft.files = [...sent.files, ...this.draft.files]
		this.problem = {message: error.message, canRetry: true}
	}

	#putFirst(text) {
		this.draft.text = [text, this.draft.text].filter(Boolean).join("\n")
	}

	#compareWithHistory() {
		const {sent, edit} = this.draft
		if (sent && this.#thread.find(sent.id)) this.#hasLanded(sent)
		if (!edit) return
		const edited = this.#thread.find(edit.id)
		if (!edited) {
			this.#putFirst(edit.text)
			this.problem = {message: EDIT_MOVED}
		}
		if (!edited || (edit.isSent && wordsOf(edited) === edit.text.trim())) this.draft.edit = null
	}

	#hasLanded(sent) {
		const {draft} = this
		draft.sent = null
		if (sent.state === "sending") return
		const landed = this.#thread.find(sent.id)
		if (isSameText(draft.text, wordsOf(landed))) draft.text = ""
		const names = landed.parts.filter(part => part.type === "file").map(part => part.filename)
		draft.files = draft.files.filter(part => !names.includes(part.filename))
		this.problem = this.isEmpty ? null : {message: ARRIVED}
	}
}

const messageOf = ({id, text, files, at}) => ({
	...userMessage(id, text, files),
	created_at: new Date(at || Date.now()).toISOString(),
})
