// A card's controls. What a person has typed there stays until they send it or put it away,
// whatever others do meanwhile. It is no <form>, so Enter in a field never decides anything.

import {isCovered, WEIGHTY} from "../base/aim.js"
import {call, isRefusal} from "../base/api.js"
import {draftOf} from "../base/drafts.js"
import {newId} from "../base/json.js"
import {pathOf, ROOT} from "../base/site.js"
import {h} from "../base/view.js"
import {Form} from "../forms/form.js"
import {isMine} from "../session/session.js"
import {bound, button, focusSoon, notice, problem, working} from "../ui/controls.js"
import {optIn} from "./grants.js"
import {lastingId} from "./inbox.js"
import {changeNote, lateNote, voidingNote} from "./notes.js"

const TOO_LATE = {status: 409, message: "That came too late to count."}
const COVERED = "The site around this page is covering it, so nothing was decided. "

export function coveredNote({id}) {
	const href = `${ROOT}#/${pathOf("approvals", id)}`
	return [COVERED, h("a", {href, target: "_blank"}, "Open it in its own tab")]
}

/** For `draft.reason`. `id` is its owner's, from which its own ids are made. */
export const reasonField = (draft, id) =>
	h(
		".field",
		h("input", {
			"aria-label": "Reason (optional)",
			"aria-describedby": `${id}-reason`,
			placeholder: "Reason (optional)",
			maxlength: 4000,
			autocomplete: "off",
			dir: "auto",
			...bound(draft, "reason"),
		}),
		h(
			"p.hint",
			{id: `${id}-reason`},
			"If you deny, your reason goes to the model, which may repeat it.",
		),
	)

export class Deciding {
	#id = newId()
	#isBusy = false
	#failure = null
	/** The approval as this person first saw it. An edit gives it a new id. */
	#first
	#blankAnswer = null

	constructor({approval}) {
		this.#first = approval
		/** `form` is the state of an answer or an edit. `grantOn` is the id that was opted in for. */
		this.draft = draftOf(`decision ${lastingId(approval)}`, {reason: "", form: null, grantOn: null})
	}

	view(props) {
		this.props = props
		const {approval, isOpen} = props
		const mayDecide = isOpen && approval.may_decide
		const isBegun = this.draft.form || this.draft.reason.trim()
		const hasVoted = approval.votes.some(isMine)
		const isOvertaken = isBegun && !hasVoted && approval.status !== "pending"
		const told = this.#failure && this.#explanation(approval)
		if (!mayDecide && !isOvertaken) return told
		return h(
			"fieldset.controls",
			{id: this.#id, disabled: this.#isBusy},
			approval.kind === "question" ? this.#answering(mayDecide) : this.#approving(mayDecide),
			this.#isBusy && working("Sending…"),
			told || (isOvertaken && notice(lateNote(approval), " What you typed was not sent.")),
			mayDecide &&
				this.#first.id !== approval.id &&
				changeNote(this.#first, approval, this.#failure?.code === "edited"),
			mayDecide && this.draft.form && voidingNote(approval),
		)
	}

	#answering(mayDecide) {
		const {schema, refusal} = this.props.approval
		this.#blankAnswer ??= Form.begin(schema ?? {}, refusal?.data, refusal?.fields)
		const form = new Form(this.draft.form ?? this.#blankAnswer)
		const verdict = () => ({data: form.read()})
		return [
			refusal && notice("That answer wasn’t accepted. Correct it, and send it again."),
			h("div", {oninput: () => (this.draft.form = form.state)}, form.view()),
			h(".buttons", this.#action("Send answer", verdict, {form}), !mayDecide && this.#discard()),
		]
	}

	#approving(mayDecide) {
		const {draft} = this
		const form = draft.form && new Form(draft.form)
		const {approval} = this.props
		const isOptedIn = () => draft.grantOn === approval.id
		const verdict = (granted, input) => ({
			granted,
			input,
			reason: draft.reason.trim() || undefined,
			remember: granted && isOptedIn(),
		})
		const box = {
			checked: isOptedIn(),
			onchange: ({target}) => (draft.grantOn = target.checked ? approval.id : null),
		}
		const decisions = form
			? this.#action("Approve with changes", () => verdict(true, form.read()), {form})
			: [
					this.#action("Approve", () => verdict(true), {mark: "check"}),
					this.#action("Deny", () => verdict(false), {kind: "danger"}),
				]
		const edit = button("Edit", () => this.#edit(), {kind: "quiet.edit", mark: "edit"})
		const cancel = () => {
			draft.form = this.#failure = null
			focusSoon(`[id="${this.#id}"] .edit`)
		}
		const aside = form ? button("Cancel", cancel, {kind: "quiet"}) : approval.may_edit && edit
		return [
			form?.view(),
			approval.remember && optIn(approval, `${this.#id}-grant`, box),
			reasonField(draft, this.#id),
			h(".buttons", decisions, mayDecide ? aside : this.#discard()),
		]
	}

	#discard() {
		return button("Discard", () => this.#clear(), {kind: "quiet"})
	}

	#clear() {
		Object.assign(this.draft, {reason: "", form: null, grantOn: null})
		this.#failure = null
	}

	/** The button is for the approval as it is drawn. Under a new id, it is a new button. */
	#action(label, verdictOf, {form, ...looks}) {
		const {approval, isOpen} = this.props
		const onclick = ({currentTarget}) =>
			isCovered(currentTarget)
				? (this.#failure = {message: coveredNote(approval)})
				: this.#send(approval, verdictOf, form)
		const props = {key: `${label} ${approval.id}`, disabled: !isOpen, kind: "primary", ...looks}
		return button(label, onclick, {...props, ...WEIGHTY})
	}

	async #edit() {
		this.#failure = null
		try {
			const {approval} = this.props
			const whole = approval.input_schema ? approval : await call(pathOf("approvals", approval.id))
			if (!whole.input_schema) throw new Error("This can’t be edited now.")
			this.draft.form ??= Form.begin(whole.input_schema, whole.input)
			focusSoon(`[id="${this.#id}"] :is(input, select, textarea)`)
		} catch (error) {
			this.#failure = error
		}
	}

	async #send(approval, verdictOf, form) {
		if (this.#isBusy) return
		this.#isBusy = true
		this.#failure = null
		try {
			const after = await this.props.decide(approval, verdictOf())
			if (after?.counted) this.#clear()
			else if (after && after.status !== "pending") this.#failure = TOO_LATE
		} catch (error) {
			if (form && error.fields) form.refuse(error.fields)
			else this.#failure = {...error, message: error.message, isUnsure: !isRefusal(error)}
		}
		this.#isBusy = false
	}

	/** What a failure means, now that the approval has been read again. */
	#explanation(approval) {
		const {message, code, status, isUnsure} = this.#failure
		if (isUnsure && approval.votes.some(isMine)) return null
		if (code === "edited" && approval.id !== this.#first.id) return null
		if (status !== TOO_LATE.status || approval.status === "pending") return problem(message)
		const what = approval.kind === "question" ? "answer" : "vote"
		return problem([`Your ${what} didn’t count. `, lateNote(approval)])
	}
}
