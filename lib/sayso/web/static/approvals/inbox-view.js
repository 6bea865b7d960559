// The inbox's screen. A row is only a glimpse: deciding happens where every argument is shown.

import {pathOf} from "../base/site.js"
import {afterDraw, h, lazy} from "../base/view.js"
import {counted} from "../base/words.js"
import {isMine} from "../session/session.js"
import {topBar} from "../ui/bar.js"
import {
	blank,
	bound,
	button,
	focusSoon,
	iconButton,
	progressOf,
	searchBox,
	time,
} from "../ui/controls.js"
import {icon} from "../ui/icons.js"
import {glimpse} from "../ui/values.js"
import {Batch} from "./batch.js"
import {badge} from "./calls.js"
import {nameOf, stateOf} from "./card.js"
import {decideByRoute} from "./decisions.js"
import {followerOf, inbox, isSame} from "./inbox.js"
import {byline, stillNeeded, verbOf} from "./votes.js"

const TABS = {waiting: "Waiting", decided: "Decided"}
const ORDERS = {newest: "Newest first", oldest: "Oldest first"}
const EMPTY = {
	waiting: [
		"Nothing is waiting for you",
		"When the agent needs a decision that you may make, it shows up here.",
	],
	decided: ["You haven’t decided anything yet", "What you approve, deny or answer is listed here."],
}

export class InboxView {
	#isTable = false

	constructor(_, signal) {
		focusSoon("h1")
		inbox.isShown = true
		signal.addEventListener("abort", () => (inbox.isShown = false))
		inbox.refresh().then(() => afterDraw(() => signal.aborted || returnToRow()))
	}

	view() {
		const {list, shown, place} = inbox
		const keepPlace = element => {
			element.scrollTop = place.top
			element.addEventListener("scroll", () => (place.top = element.scrollTop))
		}
		return h(
			"main.view",
			topBar(
				"Approvals",
				iconButton("redo", "Refresh", () => inbox.refresh()),
			),
			toolbar(place),
			h(
				".scroller",
				{created: keepPlace},
				h(
					".column.stack",
					progressOf(list),
					list.data && summary(list, shown, place, this.#switch(shown, place)),
					this.#isTable && place.tab === "waiting" ? table(shown, place) : rows(shown),
					list.hasMore &&
						h(
							"div",
							button("Show more", () => list.more()),
						),
				),
			),
		)
	}

	#switch(shown, {tab}) {
		if (tab !== "waiting" || (!this.#isTable && shown.filter(isApproval).length < 2)) return null
		const label = this.#isTable ? "Back to the list" : "Decide together"
		return button(label, () => (this.#isTable = !this.#isTable), {key: "switch"})
	}
}

const isApproval = ({kind}) => kind === "approval"

const rows = shown =>
	shown.length > 0 &&
	h(
		"ul.inbox",
		shown.map(each => lazy(each.id, each, () => row(each))),
	)

/** A question needs its own form, so it stays a row. */
function table(shown, {query}) {
	const look = () => inbox.refresh()
	const decide = (approval, verdict) => decideByRoute(approval, verdict, look)
	const calls = shown
		.filter(isApproval)
		.map(each => ({approval: {...each, may_decide: true}, decide}))
	return [
		h(Batch, {key: query, name: "inbox", calls, look}),
		rows(shown.filter(each => !isApproval(each))),
	]
}

/** Unless the person has moved on: to the row that they left by, or to the one after it. */
function returnToRow() {
	const {shown, place} = inbox
	if (!place.opened || !document.activeElement.matches("h1")) return
	const target = shown.find(each => isSame(each, place.opened)) ?? followerOf(place.opened, shown)
	document.querySelectorAll(".inbox a")[shown.indexOf(target)]?.focus()
}

function toolbar(place) {
	const restart = () => {
		place.opened = null
		document.querySelector(".scroller").scrollTop = 0
	}
	const tab = ([name, label]) => {
		const choose = () => {
			place.tab = name
			restart()
			return inbox.refresh()
		}
		return button(label, choose, {kind: "tab", "aria-pressed": String(place.tab === name)})
	}
	const orders = Object.entries(ORDERS).map(([value, label]) => h("option", {value}, label))
	return h(
		".toolbar",
		{oninput: restart},
		h(".tabs", {role: "group", "aria-label": "Show"}, Object.entries(TABS).map(tab)),
		searchBox("Filter", bound(place, "query")),
		h("select", {"aria-label": "Order", ...bound(place, "order")}, orders),
	)
}

function summary(list, shown, {tab, query}, control) {
	const total = list.items.length
	if (!total && !list.hasMore) return blank(icon("inbox"), EMPTY[tab][0], h("p", EMPTY[tab][1]))
	const all = list.hasMore ? `the newest ${total}` : counted(total, "request")
	const words = query.trim() ? `${shown.length || "None"} of ${all}` : all
	const older = list.hasMore && ". There are older ones."
	return h(".row-head", h("p.hint.tally", {role: "status"}, words, older), control)
}

function row(approval) {
	const {id, input, details, votes, status, requested_at} = approval
	const mine = votes.find(isMine)
	const needed = stillNeeded(approval)
	const standing = needed
		? h("span.needed", needed)
		: status !== "pending" && badge(stateOf({approval}))
	const onclick = () => (inbox.place.opened = {id, requested_at})
	return h(
		"li",
		h(
			"a",
			{href: `#/${pathOf("approvals", id)}`, onclick},
			h(
				"div",
				h("p.row-head", nameOf(approval), standing),
				glimpse(input ?? details),
				h(
					".row-head",
					byline(approval),
					mine && h("p.byline", `${verbOf(mine)} by you · `, time(mine.at)),
				),
			),
			icon("next"),
		),
	)
}
