// The columns and rows of a table of calls.

import {stringify} from "../base/json.js"
import {h} from "../base/view.js"
import {isMine} from "../session/session.js"
import {iconButton, progressOf} from "../ui/controls.js"
import {exactly, hasAny, loosely, toolName, who} from "../ui/values.js"
import {badge, isRepeat} from "./calls.js"
import {stateOf} from "./card.js"
import {stillNeeded} from "./votes.js"

const MOST_COLUMNS = 3

/** What all of these approvals share goes above the table, and the rest goes in it. */
export function layoutOf(approvals) {
	const shared = valueOf => {
		const values = new Set(approvals.map(valueOf))
		return values.size === 1 ? [...values][0] : null
	}
	const tool = shared(each => each.tool)
	const hasOrigins = !tool || !shared(each => each.requested_by) || approvals.some(agentOf)
	const columns = [
		hasOrigins && ["Call", origin],
		...argumentColumns(approvals),
		approvals.some(each => hasAny(each.details)) && ["Details", details],
	].filter(Boolean)
	const likes = Map.groupBy(approvals, likeness)
	const description = tool && shared(each => each.description)
	return {tool, description, columns, likes, width: columns.length + 3}
}

/** A few short arguments that every call has get a column each. */
function argumentColumns(approvals) {
	const names = Object.keys(approvals[0]?.input ?? {})
	const isShort = (input, name) => /^\w+$/.test(name) && stringify(input[name])?.length <= 40
	const fits = ({input, reading}) =>
		!reading &&
		Object.keys(input ?? {}).length === names.length &&
		names.every(name => isShort(input, name))
	if (names.length <= MOST_COLUMNS && approvals.every(fits)) {
		return names.map(name => [name, ({input}) => exactly(input[name])])
	}
	return [["Arguments", ({input, reading}) => (reading ? progressOf(reading) : exactly(input))]]
}

const likeness = ({tool, input}) => stringify([tool, input])

const agentOf = ({agents}) => agents.at(-1)?.name

const origin = approval => [
	toolName(approval.tool),
	h(
		"p.hint",
		who(approval.requested_by),
		agentOf(approval) && [" · ", toolName(agentOf(approval))],
	),
]

const details = approval => hasAny(approval.details) && h(".facts", loosely(approval.details))

/** `tick` is the props of a checkbox, or false for none. */
const checkbox = (label, tick) =>
	tick && h("input", {type: "checkbox", "aria-label": label, ...tick})

export const headRow = ({columns}, tick) =>
	h(
		"tr",
		h("td.tick", checkbox("All calls", tick)),
		columns.map(([name]) => h("th", name)),
		h("th", "State"),
		h("td.toggle"),
	)

export function row(call, {columns, likes}, {number, tick, toggle, isEdited}) {
	const {approval} = call
	const state = stateOf(call)
	const isTwin = likes.get(likeness(approval)).length > 1
	const notes = state === "pending" && [
		isEdited && "Edited. Read it again.",
		(isTwin || isRepeat(approval)) && "May be a repeat",
		approval.votes.some(isMine) && "You approved",
		stillNeeded({...approval, expires_at: null}),
	]
	return h(
		"tr",
		h("td.tick", checkbox(`Call ${number}`, tick)),
		columns.map(([name, cell]) => h("td", {"data-name": name}, h("div", cell(approval)))),
		h("td.state", badge(state), notes && notes.map(note => note && h("p.needed", note))),
		h("td.toggle", iconButton("next", `Card of call ${number}`, null, toggle)),
	)
}
