// One reply: its parts in order, how it ended, and what can be done with it.

import {Batch} from "../approvals/batch.js"
import {approvalIn, backgroundWait, batchesIn, callRow, outcomeOf} from "../approvals/calls.js"
import {Card, stateOf} from "../approvals/card.js"
import {withExactInput} from "../approvals/exact.js"
import {h} from "../base/view.js"
import {session} from "../session/session.js"
import {fold, iconButton} from "../ui/controls.js"
import {file} from "../ui/files.js"
import {icon} from "../ui/icons.js"
import {plainText, Prose} from "../ui/prose.js"
import {workOf} from "./agents.js"
import {focusComposer} from "./composer.js"
import {partsOfType} from "./messages.js"
import {data, request, sources, suggestions} from "./parts.js"

const ENDINGS = {
	stopped: "Stopped.",
	length: "The answer reached the model’s length limit.",
	"content-filter": "The model’s provider filtered this answer.",
}
/** For readers with no other way to tell. Here, the notice beside it says so. */
const CUT_OFF_MARK = /\s*\[The answer broke off here\.\]$/

/**
 * `turn` is `{prompt, thread, chat, isLast, isOver}`, and a later reply has no `prompt`. With no
 * `message`, it stands for an answer that never came.
 */
export function reply(message, turn) {
	const {chat, isLast, isOver} = turn
	const parts = message?.parts ?? []
	const shown = message ? partViews(message, turn).filter(Boolean) : []
	const cited = parts.filter(part => part.type.startsWith("source-"))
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

/** Calls that were asked about together are one table, in the place of the first. */
function partViews(message, turn) {
	const batches = turn.thread.brief ? [] : batchesIn(message)
	const batchOf = new Map(batches.flatMap(parts => parts.map(part => [part, parts])))
	return message.parts.map(part => {
		const batch = batchOf.get(part)
		if (!batch) return partView(part, message, turn)
		if (part !== batch[0]) return null
		const calls = batch.map(each => callProps(each, message, turn))
		const name = part.toolCallId
		return h(Batch, {key: name, name, calls, look: () => turn.thread.sync()})
	})
}

function partView(part, message, turn) {
	if (part.type === "text") {
		const isCutOff = partsOfType(message, "data-notice").some(each => each.data?.code === "cut_off")
		const text = isCutOff ? part.text.replace(CUT_OFF_MARK, "") : part.text
		const isGrowing = isRunning(turn) && part.state === "streaming"
		return text.trim() && h(Prose, {text, isGrowing})
	}
	if (part.type === "reasoning") {
		return fold("reasoning", "", "Reasoning", () => plainText(part.text))
	}
	if (part.type === "file") return h(".chips", file(part))
	if (part.type === "data-request" && session.person.is_guest) return request(part.data, turn.chat)
	if (part.toolCallId || approvalIn(message, part)) return callView(part, message, turn)
	return part.type.startsWith("data-") && data(part)
}

const isRunning = ({isLast, thread}) =>
	isLast && thread.status === "running" && !thread.isForEarlier

function callView(part, message, turn) {
	const props = callProps(part, message, turn)
	const {approval, wait} = props
	if (approval && !(turn.thread.brief && part.toolCallId)) return h(Card, props)
	const open = wait ? "background" : isRunning(turn) ? "running" : "waiting"
	return callRow(part, approval ? stateOf(props) : (outcomeOf(part, message) ?? open), props)
}

/** For a call's card or row. */
function callProps(part, message, turn) {
	const {thread, chat} = turn
	const approval = approvalIn(message, part)
	return {
		key: part.toolCallId ?? part.id,
		approval: approval && chat ? withExactInput(approval) : approval,
		part,
		wait: backgroundWait(part, message),
		work: part.toolCallId && workOf(part.toolCallId, message, isRunning(turn)),
		isGranted: Boolean(message.metadata?.granted?.[part.toolCallId]),
		isRunning: isRunning(turn),
		isInDoubt: thread.isBehind && !isRunning(turn),
		decide: chat && ((shown, verdict) => chat.decide(shown, verdict)),
		withdraw: chat && (wait => chat.withdraw(wait)),
	}
}

function ending(message, {prompt, thread, isLast}, hasContent) {
	const {error: failure, stopped} = (message ?? prompt).metadata ?? {}
	// The last turn's failure is shown below it, with a way to try again.
	if (isLast && thread.error) return null
	if (failure) return h("p.failure", icon("alert"), `This answer failed. ${failure.message}`)
	// A reply may be all calls, of which a guest is shown none.
	const isHidden = session.person.is_guest && message?.finish_reason === "tool-calls"
	const nothing = !isHidden && (message ? "The answer was empty." : "This got no answer.")
	const words = ENDINGS[stopped ? "stopped" : message?.finish_reason] ?? (!hasContent && nothing)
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
