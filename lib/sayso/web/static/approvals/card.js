// The approval card: what will run, who must agree, and what came of it.
//
// Whatever other people can add is drawn below the controls, so that it never moves them.

import {call} from "../base/api.js"
import {newId, stringify} from "../base/json.js"
import {Remote} from "../base/remote.js"
import {pathOf} from "../base/site.js"
import {h} from "../base/view.js"
import {readable} from "../base/words.js"
import {progressOf, section} from "../ui/controls.js"
import {exactly, loosely, toolName, visible, writing} from "../ui/values.js"
import {badge, repeatWarning, result} from "./calls.js"
import {Deciding} from "./deciding.js"
import {byline, standing} from "./votes.js"

/** A reply's parts carry a huge integer as a string, and may cut what is long. Its route doesn't. */
const MAY_BE_INEXACT = /"-?\d{16,}"|^\{"truncated":true/

/**
 * `approval` is as its own route gives it, unless it `isFromParts` of a reply. `part` is its call.
 * `isInDoubt` means that it may have changed since. `decide(approval, verdict)` resolves to the
 * approval as it then stands.
 */
export class Card {
	#titleId = newId()
	#exact = null

	view({approval: given, part, isFromParts, isRunning, isInDoubt, decide}) {
		const exact = isFromParts && this.#exactInput(given)
		const approval = exact?.data ? {...given, input: exact.data.input} : given
		const state = stateOf(approval, isRunning, isInDoubt)
		const isOpen = state === "pending" || state === "question"
		const isQuestion = approval.kind === "question"
		const answer = approval.votes.find(vote => vote.data != null)
		return h(
			".card",
			{role: "group", "aria-labelledby": this.#titleId, tabindex: -1, "data-state": state},
			h(".card-head", h("h2", {id: this.#titleId}, nameOf(approval)), badge(state)),
			h(".about", approval.description && writing(approval.description), byline(approval)),
			isOpen && approval.earlier_calls.length > 0 && repeatWarning(approval),
			!isQuestion &&
				section("Arguments", exact && !exact.data ? progressOf(exact) : inputOf(approval)),
			hasAny(approval.details) && h(".facts", section("Details", loosely(approval.details))),
			decide && h(Deciding, {approval, decide, isOpen: isOpen && (!exact || !!exact.data)}),
			answer && section("Answer", loosely(answer.data)),
			!isQuestion && result(part, approval.outcome),
			state !== "checking" && standing(approval),
		)
	}

	#exactInput({id, input}) {
		if (this.#exact?.id !== id) {
			const isNeeded = MAY_BE_INEXACT.test(stringify(input))
			this.#exact = {id, remote: isNeeded ? new Remote(() => call(pathOf("approvals", id))) : null}
			this.#exact.remote?.load()
		}
		return this.#exact.remote
	}
}

export const nameOf = ({kind, tool}) =>
	kind === "question" ? h("b", visible(readable(tool))) : toolName(tool)

const hasAny = entries => Object.keys(entries ?? {}).length > 0

const inputOf = ({input}) => (hasAny(input) ? h(".arguments", exactly(input)) : h("p.hint", "None"))

export function stateOf({kind, status, outcome, askedAgainAs}, isRunning, isInDoubt) {
	if (status === "pending" && isInDoubt) return "checking"
	if (status === "pending") return kind === "question" ? "question" : "pending"
	if (status === "approved") return outcome ?? (isRunning ? "running" : "approved")
	return askedAgainAs ? "refused" : status
}
