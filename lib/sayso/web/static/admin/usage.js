// Tokens: a chart over time, and the totals of each person and model.

import {call} from "../base/api.js"
import {Remote} from "../base/remote.js"
import {withQuery} from "../base/site.js"
import {h, lazy} from "../base/view.js"
import {fold, progressOf} from "../ui/controls.js"
import {visible} from "../ui/values.js"
import {addressOf, backfillNote, DAY_MS, dayOf} from "./filters.js"

const MOST_DAYS = 92
const COUNTS = {input_tokens: "Input", cached_tokens: "Of it, cached", output_tokens: "Output"}
const SHORT = new Intl.NumberFormat("en", {notation: "compact"})

/** Each page covers a stretch of time, so the rows of all must be added up. */
export async function readUsage(query) {
	let [page, rows] = [{}, []]
	do {
		page = await call(withQuery("usage", {...query, cursor: page.next}))
		rows = rows.concat(page.usage)
	} while (page.next)
	return {...page, rows}
}

export class Usage {
	constructor({query: {since, until}}) {
		this.usage = new Remote(() => readUsage({since, until, by: "day"}))
		this.usage.load()
	}

	view({query}) {
		const {data} = this.usage
		return h(
			".stack",
			progressOf(this.usage),
			backfillNote(data),
			data && lazy("usage", data, () => report(data.rows, query)),
		)
	}
}

function report(rows, span) {
	if (!rows.length) return h("p.hint", "No tokens were used in these days.")
	const periods = periodsOf(rows, span)
	const largestFirst = keyOf =>
		[...Map.groupBy(rows, keyOf).values()].sort((a, b) => total(b) - total(a))
	return h(
		".stack",
		chart(periods, rows),
		table("Person", largestFirst(personKey), ([first]) => personLink(first)),
		table(
			"Model",
			largestFirst(row => row.model),
			([{model}]) => visible(model),
		),
		fold("panel", "", "The chart as a table", () =>
			table(
				"When",
				periods.filter(each => each.length),
				({name}) => name,
			),
		),
	)
}

export const personKey = ({owner, source}) => JSON.stringify([owner, source])

export const personLink = ({owner, source}) => [
	h("a", {href: addressOf("people", {owner, source})}, visible(owner)),
	h("span.hint", " ", visible(source)),
]

const sum = (rows, count) => rows.reduce((all, row) => all + row[count], 0)

const total = rows => sum(rows, "input_tokens") + sum(rows, "output_tokens")

/** The rows of each day, with its `name`. A long span goes by months, and only where it has use. */
function periodsOf(rows, {since, until}) {
	const isByDay = Date.parse(until) - Date.parse(since) < MOST_DAYS * DAY_MS
	const days = rows.map(row => row.day).sort()
	const [first, last] = (isByDay ? [since, until] : [days[0], days.at(-1)]).map(Date.parse)
	const nameOf = day => (isByDay ? day : day.slice(0, 7))
	const groups = Map.groupBy(rows, row => nameOf(row.day))
	const names = new Set()
	for (let at = first; at <= last; at += DAY_MS) names.add(nameOf(dayOf(at)))
	return [...names].map(name => Object.assign(groups.get(name) ?? [], {name}))
}

function chart(periods, rows) {
	const most = Math.max(1, ...periods.map(total))
	// The page's policy allows no style attribute, but a script may set a style.
	const piece = (kind, count) =>
		h(`span.${kind}`, {drawn: element => (element.style.height = `${(count / most) * 100}%`)})
	const bar = period =>
		h(
			"div",
			{title: `${period.name}: ${total(period).toLocaleString("en")} tokens`},
			piece("output", sum(period, "output_tokens")),
			piece("input", sum(period, "input_tokens")),
		)
	const [first, last] = [periods[0].name, periods.at(-1).name]
	const key = (kind, label) =>
		h("span.key", h(`span.${kind}`), label, " ", SHORT.format(sum(rows, `${kind}_tokens`)))
	return h(
		".card",
		h(
			".card-head",
			h("h2", `${total(rows).toLocaleString("en")} tokens`),
			h("p.chips.hint", key("input", "Input"), key("output", "Output")),
		),
		h(
			"div",
			{role: "img", "aria-label": `A bar chart of tokens from ${first} to ${last}`},
			h("p.hint", SHORT.format(most)),
			h(".bars", periods.map(bar)),
			h("p.row-head.hint", h("span", first), h("span", last)),
		),
	)
}

function table(heading, groups, nameOf) {
	const row = rows =>
		h(
			"tr",
			h("td", nameOf(rows)),
			Object.keys(COUNTS).map(count => h("td", sum(rows, count).toLocaleString("en"))),
		)
	const headings = [heading, ...Object.values(COUNTS)].map(words => h("th", words))
	return h("table.figures", h("thead", h("tr", headings)), h("tbody", groups.map(row)))
}
