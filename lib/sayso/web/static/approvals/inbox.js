// The inbox: what this person may decide and has decided, and their place in it.

import {call} from "../base/api.js"
import {draftOf} from "../base/drafts.js"
import {stringify} from "../base/json.js"
import {Listing, Remote} from "../base/remote.js"
import {tellTabs} from "../base/watching.js"
import {matching} from "../base/words.js"

/** The server lists the newest first and can't search, so the page sorts and filters this many. */
export const LOADED = 500

const lists = {
	waiting: new Listing("approvals", "approvals", LOADED),
	decided: new Listing("approvals?status=decided", "approvals", LOADED),
}
const count = new Remote(async () => (await call("approvals?limit=1")).count)
const searchTexts = new WeakMap()

export const inbox = {
	isShown: false,

	/** `opened` is the last approval that was opened from the list or by Next. */
	get place() {
		return draftOf("inbox", {tab: "waiting", query: "", order: "newest", top: 0, opened: null})
	},

	get list() {
		return lists[this.place.tab]
	},

	get count() {
		return count.data ?? 0
	},

	get hasFailed() {
		return Boolean(count.problem)
	},

	/** The list, as the person has filtered and sorted it. */
	get shown() {
		return this.arranged(this.place.tab)
	},

	arranged(tab) {
		const {query, order} = this.place
		const found = matching(lists[tab].items, query, searchText)
		return order === "newest" ? found : found.toReversed()
	},

	/** Away from the list, only the count is worth a request. */
	async refresh() {
		if (this.isShown && this.place.tab === "waiting") await loadWaiting()
		else await Promise.all([count.load(), this.isShown && this.list.load()])
	},

	/** What waits next after `approval`, in the person's order. Past the end, it starts over. */
	async after(approval) {
		await loadWaiting()
		if (lists.waiting.problem) throw lists.waiting.problem
		const all = this.arranged("waiting")
		const others = all.filter(each => !isSame(each, approval))
		return followerOf(approval, all) ?? others[0]
	},
}

export function approvalsChanged() {
	inbox.refresh()
	tellTabs("approvals")
}

/** An edit changes only the end of an id. */
export const lastingId = ({id}) => id.split(".")[0]

export const isSame = (a, b) => lastingId(a) === lastingId(b)

/** The one after `approval` in the sorted `list`, or after where it was. */
export function followerOf(approval, list) {
	const at = list.findIndex(each => isSame(each, approval))
	if (at >= 0) return list[at + 1]
	const isOldestFirst = inbox.place.order === "oldest"
	const {requested_at: then} = approval
	return list.find(({requested_at}) =>
		isOldestFirst ? requested_at >= then : requested_at <= then,
	)
}

async function loadWaiting() {
	await lists.waiting.load()
	if (!lists.waiting.problem) count.set(lists.waiting.items.length)
}

function searchText(approval) {
	if (!searchTexts.has(approval)) {
		const {tool, description, requested_by, role, input, details, votes} = approval
		const reasons = votes.map(vote => vote.reason)
		const facts = [tool, description, requested_by, role, stringify([input, details]), ...reasons]
		searchTexts.set(approval, facts.join(" "))
	}
	return searchTexts.get(approval)
}
