// Who asked, who has decided, and who is still needed.

import {h} from "../base/view.js"
import {counted} from "../base/words.js"
import {time} from "../ui/controls.js"
import {icon} from "../ui/icons.js"
import {who, writing} from "../ui/values.js"
import {waitWords, withdrawButton} from "./calls.js"

const CLOSINGS = {
	"approval expired": ["clock", "Nobody decided in time, so this did not run."],
	"approval superseded": ["close", "Withdrawn before it was decided."],
	"question expired": ["clock", "Nobody answered in time."],
	"question superseded": ["close", "Withdrawn before it was answered."],
}

const line = (tone, mark, ...words) => h(`li.${tone}`, icon(mark), h("div", words))

export const byline = ({requested_by, requested_at}) =>
	h("p.byline", "Asked by ", who(requested_by), " · ", time(requested_at))

export function stillNeeded({kind, status, role, count, votes, expires_at}) {
	if (status !== "pending") return null
	if (!role && count === 1) return expires_at && ["Expires ", time(expires_at)]
	const approvals = counted(count - votes.length, votes.length ? "more approval" : "approval")
	return [
		`Needs ${kind === "question" ? "an answer" : approvals}`,
		role && [" from ", who(role)],
		expires_at && [" by ", time(expires_at)],
	]
}

export function verbOf({granted, edited}) {
	if (granted == null) return "Answered"
	return granted ? (edited ? "Edited and approved" : "Approved") : "Denied"
}

const said = vote => [
	`${verbOf(vote)} by `,
	who(vote.by),
	vote.remember && ", who chose to allow more like it",
	" · ",
	time(vote.at),
]

export function standing(approval, wait, withdraw) {
	const voided = vote =>
		line("quiet", "close", h("s", said(vote)), " No longer counts: the arguments were edited.")
	const counting = vote => {
		const words = [said(vote), vote.reason && h("blockquote", writing(vote.reason))]
		if (approval.askedAgainAs) return line("quiet", "close", words, ", and then asked again.")
		return vote.granted === false ? line("bad", "close", words) : line("good", "check", words)
	}
	const needed = stillNeeded(approval)
	const closing = CLOSINGS[`${approval.kind} ${approval.status}`]
	const wayOut = which => withdraw && [" · ", withdrawButton(() => withdraw(which))]
	const lines = [
		...(approval.voided_votes ?? []).map(voided),
		...approval.votes.map(counting),
		needed && line("waiting", "clock", needed, !approval.may_decide && wayOut(approval)),
		wait && line("waiting", "clock", waitWords(wait), wayOut(wait)),
		closing && line("quiet", ...closing),
	]
	return lines.some(Boolean) && h("ul.standing", lines)
}
