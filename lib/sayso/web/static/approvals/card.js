// The approval card: what will run, who must agree, and what came of it.
//
// Whatever other people can add is drawn below the controls, so that it never moves them.

import {newId} from "../base/json.js"
import {h} from "../base/view.js"
import {readable} from "../base/words.js"
import {fold, progressOf, section} from "../ui/controls.js"
import {exactly, hasAny, loosely, toolName, visible, writing} from "../ui/values.js"
import {badge, repeatWarning, result} from "./calls.js"
import {Deciding} from "./deciding.js"
import {byline, standing} from "./votes.js"

/**
 * - `approval` is as its own route gives it, and `part` is its call;
 * - `wait` is what the call waits for in the background, and `work` is its sub-agent's;
 * - `isInDoubt` means that it may have changed since;
 * - `decide(approval, verdict)` resolves to the approval as it then stands;
 * - `withdraw(wait)` is for the person who asked.
 */
export class Card {
	#titleId = newId()

	view(props) {
		const {approval, part, wait, work, decide, withdraw} = props
		const state = stateOf(props)
		const isOpen = state === "pending" || state === "question"
		const isQuestion = approval.kind === "question"
		const answer = approval.votes.find(vote => vote.data != null)
		return h(
			".card",
			{role: "group", "aria-labelledby": this.#titleId, tabindex: -1, "data-state": state},
			h(".card-head", h("h2", {id: this.#titleId}, nameOf(approval)), badge(state)),
			h(".about", approval.description && writing(approval.description), byline(approval)),
			approval.agents.map(askingAgent),
			isOpen && approval.earlier_calls.length > 0 && repeatWarning(approval),
			!isQuestion && approval.input && section("Arguments", inputOf(approval)),
			hasAny(approval.details) && h(".facts", section("Details", loosely(approval.details))),
			decide && h(Deciding, {approval, decide, isOpen: isOpen && !approval.reading}),
			answer && section("Answer", loosely(answer.data)),
			work && fold("call", "", h("span", work.summary), work.view),
			!isQuestion && result(part, approval.outcome),
			state !== "checking" && standing(approval, wait, withdraw),
		)
	}
}

export const nameOf = ({kind, tool}) =>
	kind === "question" ? h("b", visible(readable(tool))) : toolName(tool)

const askingAgent = ({name, task}) =>
	h(
		".asker",
		h("p", "Through the agent ", toolName(name), ", whose task is:"),
		h("blockquote", writing(task)),
	)

function inputOf({input, reading}) {
	if (reading) return progressOf(reading)
	return hasAny(input) ? h(".arguments", exactly(input)) : h("p.hint", "None")
}

/** Takes a card's props. */
export function stateOf({approval, wait, isRunning, isInDoubt}) {
	const {kind, status, outcome, askedAgainAs} = approval
	if (status === "pending" && isInDoubt) return "checking"
	if (status === "pending") return kind === "question" ? "question" : "pending"
	if (status !== "approved") return askedAgainAs ? "refused" : status
	return outcome ?? (wait ? "background" : isRunning ? "running" : "approved")
}
