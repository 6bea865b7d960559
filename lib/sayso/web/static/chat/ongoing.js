// Above the message box: what goes on beyond the last reply. That is waits on others, and grants.

import {needsOthers, waitWords, withdrawButton} from "../approvals/calls.js"
import {grantItem, isInForce} from "../approvals/grants.js"
import {pathOf} from "../base/site.js"
import {h} from "../base/view.js"
import {counted} from "../base/words.js"
import {button, fold} from "../ui/controls.js"
import {icon} from "../ui/icons.js"
import {glimpse, toolName} from "../ui/values.js"
import {focusComposer} from "./composer.js"

export function ongoing(chat) {
	const {thread} = chat
	const isListed = wait => needsOthers(wait) || wait.message_id !== thread.messages.at(-1)?.id
	const waits = thread.hasBackgroundWaits ? thread.waits.filter(isListed) : []
	const grants = thread.grants.filter(isInForce)
	if (!waits.length && !grants.length) return null
	const summary = [
		waits.length > 0 && `${counted(waits.length, "call")} waiting in the background`,
		grants.length > 0 && `${counted(grants.length, "grant")} in force`,
	]
	const revoke = grant => {
		focusComposer()
		return chat.revoke(grant)
	}
	const words = h("span", {role: "status"}, summary.filter(Boolean).join(" · "))
	return fold("ongoing", "", [icon(waits.length ? "clock" : "check"), words], () => [
		h(
			"ul.entries",
			waits.map(wait => waitItem(wait, chat)),
			grants.map(grant => grantItem(grant, () => revoke(grant))),
		),
		waits.length > 1 &&
			thread.status === "waiting" &&
			button("Withdraw all", () => chat.withdrawAll(), {kind: "link"}),
	])
}

/** A guest isn't told which tool it is. */
function waitItem(wait, chat) {
	const parts = chat.thread.find(wait.message_id)?.parts
	const input = parts?.find(part => part.toolCallId === wait.call_id)?.input
	return h(
		"li",
		{key: wait.id},
		h(
			"div",
			h("p", wait.tool ? toolName(wait.tool) : "Your request"),
			glimpse(input),
			h("p.hint", waitWords(wait)),
			!needsOthers(wait) && h("a", {href: `#/${pathOf("approvals", wait.id)}`}, "It waits for you"),
		),
		withdrawButton(() => chat.withdraw(wait)),
	)
}
