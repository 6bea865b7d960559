// A sub-agent's work, which is folded inside the call that gave it its task.

import {badge} from "../approvals/calls.js"
import {h} from "../base/view.js"
import {counted} from "../base/words.js"
import {fold} from "../ui/controls.js"
import {Prose} from "../ui/prose.js"
import {toolName} from "../ui/values.js"
import {agentSteps} from "./messages.js"

/** Null unless that call went to a sub-agent. */
export function workOf(callId, message, isRunning) {
	const steps = agentSteps(message, callId)
	if (!steps.length) return null
	const isAsking = id => message.metadata?.approvals?.[id]?.status === "pending"
	const innerCall = ({id, name, outcome}) => {
		const state = outcome ?? (isAsking(id) ? "pending" : isRunning ? "running" : "waiting")
		const head = [toolName(name), badge(state)]
		return agentSteps(message, id).length
			? fold("call", id, head, () => workOf(id, message, isRunning).view())
			: h("p.row-head", head)
	}
	const step = ({text, calls}) =>
		h("li", text.trim() && h(Prose, {text, isGrowing: false}), calls.map(innerCall))
	return {
		summary: `Agent · ${counted(steps.length, "step")}`,
		view: () => h("ol.timeline", steps.map(step)),
	}
}
