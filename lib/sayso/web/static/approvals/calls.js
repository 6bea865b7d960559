// A tool call: its state, its arguments and its result.

import {stringify} from "../base/json.js"
import {h} from "../base/view.js"
import {counted} from "../base/words.js"
import {isAgentStep, isStandIn, toolOf} from "../chat/messages.js"
import {button, fold, section, time} from "../ui/controls.js"
import {Download} from "../ui/files.js"
import {icon} from "../ui/icons.js"
import {exactly, loosely, toolName, who, writing} from "../ui/values.js"

/** Each state's tone, icon and words. */
const STATES = {
	pending: ["waiting", "clock", "Needs approval"],
	question: ["waiting", "clock", "Needs an answer"],
	waiting: ["waiting", "clock", "Waiting"],
	checking: ["busy", "redo", "Checking"],
	running: ["busy", "redo", "Running"],
	background: ["waiting", "clock", "In the background"],
	started: ["waiting", "clock", "Started"],
	approved: ["good", "check", "Approved"],
	ok: ["good", "check", "Done"],
	answered: ["good", "check", "Answered"],
	refused: ["bad", "close", "Not accepted"],
	error: ["bad", "alert", "Failed"],
	denied: ["bad", "close", "Denied"],
	expired: ["quiet", "clock", "Expired"],
	superseded: ["quiet", "close", "Withdrawn"],
	"not-run": ["quiet", "close", "Not run"],
	unknown: ["unknown", "alert", "Outcome unknown"],
}
const FEWEST_IN_A_TABLE = 3
const OUTCOMES = {"output-available": "ok", "output-error": "error"}
const WHOLE_RESULT = /\/api\/((?:chat|approvals)\/[\w%.~-]+\/results\/([\w-]+)(?:\?.*)?)$/
const UNKNOWN =
	"This call started, and no result came back. It may or may not have taken effect. " +
	"Check before you ask for it again."

/** With a `count`, it stands for that many calls. */
export function badge(state, count) {
	const [tone, mark, words] = STATES[state] ?? STATES.error
	return h(`span.badge.${tone}`, icon(mark), words, count && ` · ${count}`)
}

export const outcomeOf = (part, message) =>
	message.metadata?.outcomes?.[part.toolCallId] ?? (isStandIn(part) ? null : OUTCOMES[part.state])

/** The callback or the time that a call waits for, in the shape of a thread's `waits`. */
export function backgroundWait({toolCallId}, message) {
	const isIt = ({type, data}) =>
		type === "data-wait" && data?.toolCallId === toolCallId && data.status === "pending"
	const found = toolCallId && message.parts.find(isIt)?.data
	return found && {...found, expires_at: found.until}
}

export const hasStarted = ({kind}) => kind === "callback" || kind === "time"

/** The owner can't settle it. A guest is told neither the role nor the tool of such a wait. */
export const needsOthers = wait => Boolean(wait.role) || !wait.tool || hasStarted(wait)

export function waitWords({kind, role, expires_at}) {
	if (kind === "time") return ["Paused until ", time(expires_at)]
	const from = role ? [" from ", who(role)] : ""
	const what = {callback: "its result", question: "an answer"}[kind] ?? "approval"
	return [`Waiting for ${what}`, from, expires_at && [", at most until ", time(expires_at)]]
}

export const withdrawButton = onclick => button("Withdraw", onclick, {kind: "link"})

/** The approval or question of a reply's part, with what its other parts have told. */
export function approvalIn(message, part) {
	const all = message.metadata?.approvals ?? {}
	const stored = all[part.type === "data-hook" ? part.id : part.toolCallId]
	if (!stored) return null
	if (stored.kind === "question") return {...stored, askedAgainAs: repeatOf(stored, message)?.id}
	const outcome = stored.outcome ?? outcomeOf(part, message)
	// A stream's parts run a little ahead of its metadata, and only an approved call has a result.
	const status = stored.status === "pending" && outcome === "ok" ? "approved" : stored.status
	return {...stored, input: part.input, outcome, status}
}

/** The approvals of a reply that were asked together, where there are enough for a table. */
export function batchesIn(message) {
	const rounds = new Map()
	const keys = new Map()
	let step = 0
	for (const {type, toolCallId, data} of message.parts) {
		if (type === "step-start") step += 1
		if (toolCallId && !keys.has(toolCallId)) keys.set(toolCallId, `${step}`)
		if (!isAgentStep({type, data})) continue
		// Sub-agents work within one step. Their first calls go together, then their second.
		rounds.set(data.toolCallId, (rounds.get(data.toolCallId) ?? 0) + 1)
		for (const {id} of data.calls) keys.set(id, `${step} ${rounds.get(data.toolCallId)}`)
	}
	const gated = message.parts.filter(part => message.metadata?.approvals?.[part.toolCallId])
	const groups = Map.groupBy(gated, part => keys.get(part.toolCallId))
	return [...groups.values()].filter(parts => parts.length >= FEWEST_IN_A_TABLE)
}

/** The question that took this one's place, because its answer was refused. */
export function repeatOf({id, tool, call_id}, message) {
	const alike = Object.values(message?.metadata?.approvals ?? {}).filter(
		each => each.kind === "question" && each.tool === tool && each.call_id === call_id,
	)
	const at = alike.findIndex(each => each.id === id)
	return at >= 0 && alike[at + 1]?.refusal ? alike[at + 1] : null
}

/** `work` is its sub-agent's, and `isGranted` means that a grant let it start. */
export function callRow(part, state, {work, isGranted, wait, withdraw}) {
	const aside = work?.summary ?? (isGranted && "Under a grant")
	const name = h("span", toolName(toolOf(part)), aside && h("span.hint", ` ${aside}`))
	const summary = [name, badge(state)]
	const row = fold("call", part.toolCallId, summary, () => [
		part.input !== undefined && section("Arguments", exactly(part.input)),
		work && section("Its work", work.view()),
		state !== "unknown" && result(part, state),
	])
	const waiting =
		wait && h("p.hint", waitWords(wait), withdraw && [" · ", withdrawButton(() => withdraw(wait))])
	return [row, waiting, state === "unknown" && result(part, state)]
}

export function result(part, state) {
	if (state === "unknown") {
		return h(
			".unknown-outcome",
			icon("alert"),
			h("div", h("b", "Outcome unknown"), h("p", UNKNOWN)),
		)
	}
	if (part?.state === "output-error") {
		return section(state === "error" ? "Error" : "Result", writing(part.errorText))
	}
	if (part?.state !== "output-available" || isStandIn(part)) return null
	const {output} = part
	// A tool's own result may have a preview's shape, but not a link to this very call.
	const [, path, id] = (typeof output?.url === "string" && output.url.match(WHOLE_RESULT)) || []
	if (id === part.toolCallId) return section("Result", preview(output, path))
	return section("Result", typeof output === "string" ? writing(output) : loosely(output))
}

const preview = ({preview: start, bytes}, path) => [
	writing(String(start)),
	h("p.more", `This is only the start of a result of ${Math.round(bytes / 1000)} KB.`),
	h(Download, {path, name: "result.json", label: "Download all of it", kind: "link"}),
]

function startedCalls(title, explanation, calls) {
	const each = ({tool, input, outcome, at, open}) =>
		h(
			"li",
			h(
				"p",
				tool ? toolName(tool) : "Your request",
				badge(outcome ?? (open ? "waiting" : "started")),
				at && time(at),
			),
			input && exactly(input),
		)
	return h(".earlier", title && h("b", title), h("p", explanation), h("ul", calls.map(each)))
}

export const removalWarning = calls =>
	startedCalls(
		null,
		"Going back removes these calls from the chat. What they did stays done" +
			(calls.some(call => call.open) ? ", and those that wait are withdrawn." : "."),
		calls,
	)

export const removedCalls = calls =>
	startedCalls("Removed from this chat", "These calls had started, and were not undone.", calls)

export const isRepeat = ({tool, input, earlier_calls}) =>
	earlier_calls.some(call => call.tool === tool && stringify(call.input) === stringify(input))

export function repeatWarning(approval) {
	const {earlier_calls: calls, earlier_calls_omitted: omitted} = approval
	const more = omitted ? ` The list leaves out ${counted(omitted, "other")}.` : ""
	return startedCalls(
		isRepeat(approval) ? "This may be a repeat" : "Earlier in this chat",
		`These calls have started or still wait, even if the chat no longer shows them.${more}`,
		calls,
	)
}
