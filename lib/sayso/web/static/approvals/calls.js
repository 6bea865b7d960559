// A tool call: its state, its arguments and its result.

import {stringify} from "../base/json.js"
import {h} from "../base/view.js"
import {counted} from "../base/words.js"
import {fold, section, time} from "../ui/controls.js"
import {Download} from "../ui/files.js"
import {icon} from "../ui/icons.js"
import {exactly, loosely, toolName, writing} from "../ui/values.js"

/** Each state's tone, icon and words. */
const STATES = {
	pending: ["waiting", "clock", "Needs approval"],
	question: ["waiting", "clock", "Needs an answer"],
	waiting: ["waiting", "clock", "Waiting"],
	checking: ["busy", "redo", "Checking"],
	running: ["busy", "redo", "Running"],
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
const OUTCOMES = {"output-available": "ok", "output-error": "error"}
const WHOLE_RESULT = /\/api\/((?:chat|approvals)\/[\w%.~-]+\/results\/([\w-]+))$/
const UNKNOWN =
	"This call started, and no result came back. It may or may not have taken effect. " +
	"Check before you ask for it again."

export function badge(state) {
	const [tone, mark, words] = STATES[state] ?? STATES.error
	return h(`span.badge.${tone}`, icon(mark), words)
}

export const outcomeOf = (part, message) =>
	message.metadata?.outcomes?.[part.toolCallId] ?? OUTCOMES[part.state]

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

/** The question that took this one's place, because its answer was refused. */
export function repeatOf({id, tool, call_id}, message) {
	const alike = Object.values(message?.metadata?.approvals ?? {}).filter(
		each => each.kind === "question" && each.tool === tool && each.call_id === call_id,
	)
	const at = alike.findIndex(each => each.id === id)
	return at >= 0 && alike[at + 1]?.refusal ? alike[at + 1] : null
}

export function callRow(part, state) {
	const summary = [toolName(part.type.slice("tool-".length)), badge(state)]
	const row = fold("call", part.toolCallId, summary, () => [
		part.input !== undefined && section("Arguments", exactly(part.input)),
		state !== "unknown" && result(part, state),
	])
	return [row, state === "unknown" && result(part, state)]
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
	if (part?.state !== "output-available") return null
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
			h("p", toolName(tool), badge(outcome ?? (open ? "waiting" : "started")), at && time(at)),
			exactly(input),
		)
	return h(".earlier", title && h("b", title), h("p", explanation), h("ul", calls.map(each)))
}

export const removalWarning = calls =>
	startedCalls(
		null,
		"Going back removes these calls from the chat. What they did stays done.",
		calls,
	)

export const removedCalls = calls =>
	startedCalls("Removed from this chat", "These calls had started, and were not undone.", calls)

export function repeatWarning({tool, input, earlier_calls: calls, earlier_calls_omitted: omitted}) {
	const isSame = call => call.tool === tool && stringify(call.input) === stringify(input)
	const more = omitted ? ` The list leaves out ${counted(omitted, "other")}.` : ""
	return startedCalls(
		calls.some(isSame) ? "This may be a repeat" : "Earlier in this chat",
		`These calls have started or still wait, even if the chat no longer shows them.${more}`,
		calls,
	)
}
