// The audit trail, as a timeline. It is loaded on demand.

import {badge} from "../approvals/calls.js"
import {call} from "../base/api.js"
import {Remote} from "../base/remote.js"
import {withQuery} from "../base/site.js"
import {h} from "../base/view.js"
import {button, progressOf, time} from "../ui/controls.js"
import {exactly, hasAny, toolName, who, writing} from "../ui/values.js"

const VERBS = {
	asked: "asked for",
	started: "Started",
	held: "Paused",
	ended: "Ended",
	expired: "Time ran out for",
	withdrawn: "Withdrew",
	granted: "Granted more calls to",
	revoked: "revoked the grant for",
	"called-back": "A result came for",
	"late-result": "A late result came from",
	stopped: "stopped the turn",
	cut: "went back to an earlier message",
	read: "read the chat",
	deleted: "deleted the chat",
}

export class Trail {
	constructor({path}) {
		this.trail = new Remote(() => call(path))
		this.trail.load()
	}

	view({path}) {
		const {entries, next} = this.trail.data ?? {}
		const withNextPage = async () => {
			const page = await call(withQuery(path, {cursor: next}))
			return {...page, entries: [...entries, ...page.entries]}
		}
		return h(
			"div",
			{tabindex: -1},
			entries && (entries.length ? timeline(entries) : h("p.hint", "No tool has been called yet.")),
			progressOf(this.trail),
			next && button("Show more", () => this.trail.load(withNextPage)),
		)
	}
}

/** `whereOf(entry)` is a line that says which chat it is from. */
export const timeline = (entries, whereOf) =>
	h(
		"ol.timeline",
		entries.map(entry => item(entry, whereOf?.(entry))),
	)

function item(entry, where) {
	const {at, event, by, tool, agent, input, data, reason, outcome, output} = entry
	const what = [
		by && [who(by), " "],
		VERBS[event] ?? event,
		tool && [" ", toolName(tool)],
		agent && [" in the agent ", toolName(agent)],
		event === "started" && entry.grant_id && ", under a grant",
		outcome && [" ", badge(outcome)],
	]
	return h(
		"li",
		{"data-event": event},
		h(".row-head", h("p", what), time(at)),
		where,
		reason && h("blockquote", writing(reason)),
		hasAny(input ?? data) && exactly(input ?? data),
		output && h(".hint", writing(output), entry.output_truncated && " (only its start is kept)"),
	)
}
