// The audit trail, as a timeline. It is loaded on demand.

import {badge} from "../approvals/calls.js"
import {call} from "../base/api.js"
import {Remote} from "../base/remote.js"
import {h} from "../base/view.js"
import {progressOf, time} from "../ui/controls.js"
import {exactly, toolName, who, writing} from "../ui/values.js"

const VERBS = {
	asked: "asked for",
	started: "Started",
	held: "Paused",
	ended: "Ended",
	expired: "Time ran out for",
	withdrawn: "Withdrew",
	"late-result": "A late result came from",
	stopped: "stopped the turn",
	cut: "went back to an earlier message",
	deleted: "deleted the chat",
}

export class Trail {
	constructor({path}) {
		this.trail = new Remote(() => call(path))
		this.trail.load()
	}

	view({isWanted = () => true}) {
		const entries = this.trail.data?.entries.filter(isWanted)
		if (!entries) return progressOf(this.trail)
		if (!entries.length) return h("p.hint", "No tool has been called yet.")
		return h("ol.timeline", entries.map(entry))
	}
}

function entry({at, event, by, tool, input, data, reason, outcome, output, output_truncated}) {
	const what = [
		by && [who(by), " "],
		VERBS[event] ?? event,
		tool && [" ", toolName(tool)],
		outcome && [" ", badge(outcome)],
	]
	return h(
		"li",
		{"data-event": event},
		h(".row-head", h("p", what), time(at)),
		reason && h("blockquote", writing(reason)),
		Object.keys(input ?? data ?? {}).length > 0 && exactly(input ?? data),
		output && h(".hint", writing(output), output_truncated && " (only its start is kept)"),
	)
}
