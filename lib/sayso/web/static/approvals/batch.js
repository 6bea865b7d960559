// Many calls as one table, to be decided together. Each row shows all of its arguments and
// details, and opens into its own card.

import {isCovered, WEIGHTY} from "../base/aim.js"
import {isRefusal} from "../base/api.js"
import {draftOf} from "../base/drafts.js"
import {newId} from "../base/json.js"
import {h, lazy} from "../base/view.js"
import {counted} from "../base/words.js"
import {button, problem, working} from "../ui/controls.js"
import {toolName, writing} from "../ui/values.js"
import {headRow, layoutOf, row} from "./batch-table.js"
import {badge} from "./calls.js"
import {Card, stateOf} from "./card.js"
import {coveredNote, reasonField} from "./deciding.js"
import {decideMany} from "./decisions.js"
import {lastingId} from "./inbox.js"

/**
 * `calls` are each a `Card`'s props, and `look()` renews them. `name` is that of the draft.
 *
 * A row is ticked from the start only if it was there when the table came to rest. So nobody
 * approves a call, or an edit, that slipped in while they were reading.
 */
export class Batch {
	#id = newId()
	/** Each approval's id when it was first drawn, by its lasting id. */
	#firstIds = new Map()
	#ticked = new Set()
	#opened = new Set()
	#isBusy = false
	#failure = null
	#results = null

	constructor({name}) {
		this.draft = draftOf(`decisions ${name}`, {reason: ""})
	}

	view({calls, look}) {
		this.#noteNew(calls)
		const open = calls.filter(mayDecide).map(({approval}) => approval)
		const chosen = open.filter(({id}) => this.#ticked.has(id))
		const layout = layoutOf(calls.map(({approval}) => approval))
		const tickAll = open.length > 0 && {
			checked: chosen.length === open.length,
			onchange: ({target}) => open.forEach(({id}) => put(this.#ticked, id, target.checked)),
		}
		const state = calls.some(each => stateOf(each) === "pending") && "pending"
		return h(
			".card.batch",
			{role: "group", "aria-labelledby": this.#id, tabindex: -1, "data-state": state},
			h(".card-head", h("h2", {id: this.#id}, title(calls, layout)), tally(calls.map(stateOf))),
			layout.description && h(".about", writing(layout.description)),
			calls.length > 0 &&
				h(
					"table",
					h("thead", headRow(layout, tickAll)),
					calls.map((call, at) => this.#rows(call, at + 1, layout)),
				),
			(open.length > 0 || this.#isBusy) && this.#controls(chosen, open, look),
			this.#failure && problem(this.#failure),
			this.#results && report(this.#results),
		)
	}

	#noteNew(calls) {
		const isAtStart = !this.#firstIds.size
		for (const {approval, isRunning} of calls) {
			if (this.#firstIds.has(lastingId(approval))) continue
			this.#firstIds.set(lastingId(approval), approval.id)
			if (isAtStart || isRunning) this.#ticked.add(approval.id)
		}
	}

	#rows(call, number, layout) {
		const {approval} = call
		const key = lastingId(approval)
		const isOpened = this.#opened.has(key)
		const tick = mayDecide(call) && {
			checked: this.#ticked.has(approval.id),
			onchange: ({target}) => put(this.#ticked, approval.id, target.checked),
		}
		const toggle = {
			"aria-expanded": String(isOpened),
			onclick: () => put(this.#opened, key, !isOpened),
		}
		const isEdited = this.#firstIds.get(key) !== approval.id
		const view = () =>
			h(
				"tbody",
				row(call, layout, {number, tick, toggle, isEdited}),
				isOpened && h("tr", h("td", {colspan: layout.width}, h(Card, call))),
			)
		return lazy(
			key,
			!isOpened && [approval.id, stateOf(call), layout.columns.map(([name]) => name)].join(),
			view,
		)
	}

	#controls(chosen, open, look) {
		const which = chosen.length < open.length ? `${chosen.length} of ${open.length}` : "all"
		const action = (verb, granted, looks) => {
			const onclick = ({currentTarget}) =>
				isCovered(currentTarget)
					? (this.#failure = coveredNote(chosen[0]))
					: this.#send(chosen, granted, look)
			const props = {
				key: verb + open.map(({id}) => id),
				disabled: !chosen.length,
				...looks,
				...WEIGHTY,
			}
			return button(`${verb} ${which}`, onclick, props)
		}
		return h(
			"fieldset.controls",
			{disabled: this.#isBusy},
			reasonField(this.draft, this.#id),
			h(
				".buttons",
				action("Approve", true, {kind: "primary", mark: "check"}),
				action("Deny", false, {kind: "danger"}),
			),
			this.#isBusy && working("Sending…"),
		)
	}

	async #send(approvals, granted, look) {
		if (this.#isBusy) return
		this.#isBusy = true
		this.#failure = this.#results = null
		try {
			const reason = this.draft.reason.trim() || undefined
			this.#results = await decideMany(approvals, {granted, reason}, look)
			if (this.#results.every(each => each.counted)) this.draft.reason = ""
		} catch (error) {
			const doubt = " Some may have been decided. Deciding again is harmless."
			this.#failure = isRefusal(error) ? error.message : error.message + doubt
		}
		this.#isBusy = false
	}
}

const put = (set, item, isIn) => (isIn ? set.add(item) : set.delete(item))

const mayDecide = call =>
	call.decide && call.approval.may_decide && !call.approval.reading && stateOf(call) === "pending"

const title = (calls, {tool}) => [counted(calls.length, "call"), tool && [" to ", toolName(tool)]]

const groups = items => [...Map.groupBy(items, item => item)]

const tally = states =>
	h(
		"p.chips",
		groups(states).map(([state, some]) => badge(state, some.length)),
	)

/** The rows may have gone from the table by now, so this stands by itself. */
function report(results) {
	const good = results.filter(each => each.counted)
	const whys = results
		.filter(each => !each.counted)
		.map(({error, status}) => error?.message ?? `This was already ${status}.`)
	const troubles = good
		.map(each => each.outcome)
		.filter(each => ["error", "unknown"].includes(each))
	return [
		good.length > 0 &&
			h(
				".chips.hint",
				{role: "status"},
				`Your decision counted for ${counted(good.length, "call")}.`,
				troubles.length > 0 && tally(troubles),
			),
		groups(whys).map(([why, {length}]) =>
			problem(`Your decision didn’t count for ${counted(length, "call")}. ${why}`),
		),
	]
}
