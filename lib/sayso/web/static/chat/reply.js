// One reply: its parts in order, how it ended, and what can be done with it.

import {approvalIn, callRow, outcomeOf} from "../approvals/calls.js"
import {Card} from "../approvals/card.js"
import {h} from "../base/view.js"
import {isMine, session} from "../session/session.js"
import {fold, iconButton} from "../ui/controls.js"
import {file} from "../ui/files.js"
import {icon} from "../ui/icons.js"
import {plainText, Prose} from "../ui/prose.js"
import {focusComposer} from "./composer.js"
import {partsOfType} from "./messages.js"
import {data, sources, suggestions} from "./parts.js"

const ENDINGS = {
	stopped: "Stopped.",
	length: "The answer reached the model’s length limit.",
	"content-filter": "The model’s provider filtered this answer.",
}
/** For readers with no other way to tell. Here, the notice beside it says so. */
const CUT_OFF_MARK = /\s*\[The answer broke off here\.\]$/

/**
 * `turn` is `{prompt, thread, chat, isLast}`. With no `message`, it stands for an answer that
 * never came.
 */
export function reply(message, turn) {
	const {thread, chat, isLast} = turn
	const parts = message?.parts ?? []
	const shown = parts.map(part => partView(part, message, turn)).filter(Boolean)
	const cited = parts.filter(part => part.type.startsWith("source-"))
	const isOver = !isLast || thread.status === "idle"
	const offered = parts.findLast(part => part.type === "data-suggestions")?.data?.suggestions
	return h(
		".reply",
		{key: message?.id ?? turn.prompt.id, tabindex: -1},
		shown,
		cited.length > 0 && sources(cited),
		isOver && ending(message, turn, shown.length > 0),
		chat && isOver && foot(message, turn),
		chat && isOver && isLast && Array.isArray(offered) && suggestions(offered.map(String), chat),
	)
}

function partView(part, message, turn) {
	const isRunning = turn.isLast && turn.thread.status === "running"
	if (part.type === "text") {
		const isCutOff = partsOfType(message, "data-notice").some(each => each.data?.code === "cut_off")
		const text = isCutOff ? part.text.replace(CUT_OFF_MARK, "") : part.text
		return text.trim() && h(Prose, {text, isGrowing: isRunning && part.state === "streaming"})
	}
	if (part.type === "reasoning")
		return fold("reasoning", "", "Reasoning", () => plainText(part.text))
	if (part.type === "file") return h(".chips", file(part))
	const approval = approvalIn(message, part)
	// Beside an approval's own page, the conversation lists calls briefly.
	if (approval && (turn.chat || !part.toolCallId)) return card(approval, part, isRunning, turn)
	if (part.toolCallId) {
		const state =
			outcomeOf(part, message) ?? approval?.status ?? (isRunning ? "running" : "waiting")
		return callRow(part, state)
	}
	return part.type.startsWith("data-") && data(part)
}

function card(approval, part, isRunning, {thread, chat}) {
	// The owner never decides for a role, nor twice. The server has the last word.
	const mayDecide = chat && !approval.role && !approval.votes.some(isMine)
	return h(Card, {
		key: part.toolCallId ?? part.id,
		approval: {may_decide: mayDecide, may_edit: session.person.is_reviewer, ...approval},
		part,
		isFromParts: true,
		isRunning,
		isInDoubt: thread.isBehind && !isRunning,
		decide: chat && ((shown, verdict) => chat.decide(shown, verdict)),
	})
}

function ending(message, {prompt, thread, isLast}, hasContent) {
	const failure = (message ?? prompt).metadata?.error
	// The last turn's failure is shown below it, with a way to try again.
	if (isLast && thread.error) return null
	if (failure) return h("p.failure", icon("alert"), `This answer failed. ${failure.message}`)
	const reason = message?.finish_reason
	const wasStopped = reason !== "stop" && thread.stopped?.includes(prompt?.id)
	const nothing = message ? "The answer was empty." : "This got no answer."
	const words = ENDINGS[reason] ?? (wasStopped ? ENDINGS.stopped : !hasContent && nothing)
	return words && h("p.ending", words)
}

function foot(message, {prompt, chat, isLast}) {
	const rate = (rating, label) =>
		iconButton(rating, label, () => chat.rate(message, rating), {
			"aria-pressed": String(message.feedbacks?.[0]?.rating === rating),
		})
	const regenerate = () => {
		focusComposer()
		return chat.regenerate(prompt, message)
	}
	const buttons = [
		message && [rate("up", "Good answer"), rate("down", "Bad answer")],
		isLast && prompt && iconButton("redo", "Regenerate", regenerate),
	]
	return buttons.some(Boolean) && h(".foot", buttons)
}
