// The audit trail across everyone's chats, and its export.

import {Listing} from "../base/remote.js"
import {withQuery} from "../base/site.js"
import {h, lazy} from "../base/view.js"
import {button, progressOf} from "../ui/controls.js"
import {Download} from "../ui/files.js"
import {visible} from "../ui/values.js"
import {addressOf, backfillNote} from "./filters.js"
import {timeline} from "./trail.js"

export class Audit {
	constructor({query}) {
		const {since, until, owner, source} = query
		// With no person, a source would mean the admin's own namesake.
		this.path = withQuery("audit", {since, until, owner, source: owner && source})
		this.name = `audit-${since}-to-${until}.csv`
		this.list = new Listing(this.path, "entries", 100)
		this.list.load()
	}

	view({query}) {
		const {list, name} = this
		const csv = {path: withQuery(this.path, {format: "csv"}), name, label: "Export as CSV"}
		const order = query.owner ? "Chat by chat" : "Oldest first"
		return h(
			".stack",
			progressOf(list),
			backfillNote(list.data),
			list.data &&
				(list.items.length
					? h(".row-head", h("p.hint", order), h(Download, csv))
					: h("p.hint", "Nothing was recorded in these days.")),
			lazy("entries", list.data, () => timeline(list.items, whereOf)),
			list.hasMore &&
				h(
					"div",
					button("Show more", () => list.more()),
				),
		)
	}
}

function whereOf({owner, owner_source: source, thread_id: chat}) {
	const href = addressOf("people", {owner, source, chat})
	return h("p.hint", chat ? h("a", {href}, "A chat of ", visible(owner)) : visible(owner))
}
