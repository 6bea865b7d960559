// What tools add to a reply besides their results.

import {badge, result, withdrawButton} from "../approvals/calls.js"
import {h} from "../base/view.js"
import {fold} from "../ui/controls.js"
import {isWebAddress, outwardChip} from "../ui/files.js"
import {icon} from "../ui/icons.js"
import {loosely, visible} from "../ui/values.js"
import {focusComposer} from "./composer.js"
import {isAgentStep} from "./messages.js"

const REQUESTS = {
	pending: "Your request is waiting for our staff.",
	approved: "Our staff approved your request.",
	answered: "Our staff have answered.",
	denied: "Our staff did not approve your request.",
	expired: "Nobody could get to your request in time.",
	superseded: "Your request was withdrawn.",
}

export function sources(parts) {
	const each = ({title, url, providerMetadata}) => {
		const index = providerMetadata?.citation?.index
		const label = [index != null && h("span.index", String(index)), visible(title || url, false)]
		return h("li", isWebAddress(url) ? outwardChip(url, label) : h("span.chip", label))
	}
	return h("ul.chips", {"aria-label": "Sources"}, parts.map(each))
}

/** A tool may emit any data under these names too, so no shape is taken for granted. */
export function data({type, id, data: content}) {
	const name = type.slice("data-".length)
	const words = typeof content?.message === "string" && content.message
	const isShownWithItsCall =
		isAgentStep({type, data: content}) || (name === "wait" && content?.toolCallId)
	if (name === "hook" || name === "suggestions" || isShownWithItsCall) return null
	if (name === "notice" && words) return h("p.notice", icon("alert"), words)
	if (name === "progress" && words) {
		const {fraction} = content
		const bar =
			typeof fraction === "number" && h("progress", {value: fraction, "aria-label": words})
		return h("p.progress", bar, words)
	}
	return fold("call", `${type} ${id}`, h("span", visible(name)), () => loosely(content))
}

/** All that a guest is told of a call that needs staff. */
export function request({id, status, outcome}, chat) {
	const isPending = status === "pending"
	const state = isPending ? "waiting" : (status === "approved" && outcome) || status
	return h(
		".card",
		{key: id, role: "status", tabindex: -1},
		h(
			".card-head",
			h("p", REQUESTS[status], " ", isPending && chat && withdrawButton(() => chat.withdraw({id}))),
			badge(state),
		),
		result(null, state),
	)
}

export function suggestions(texts, chat) {
	const choice = text => {
		const onclick = () => {
			focusComposer()
			return chat.send(text)
		}
		return h("button.suggestion", {key: text, type: "button", dir: "auto", onclick}, text)
	}
	return h(".chips", {role: "group", "aria-label": "Suggestions"}, texts.map(choice))
}
