// One approval, at its own address. Opening it only reads.

import {call} from "../base/api.js"
import {Remote} from "../base/remote.js"
import {pathOf} from "../base/site.js"
import {h} from "../base/view.js"
import {watch} from "../base/watching.js"
import {partsOfType, wordsOf} from "../chat/messages.js"
import {transcript} from "../chat/transcript.js"
import {topBar} from "../ui/bar.js"
import {blank, button, focusSoon, fold, problem, progressOf, section} from "../ui/controls.js"
import {file} from "../ui/files.js"
import {icon} from "../ui/icons.js"
import {later} from "../ui/later.js"
import {writing} from "../ui/values.js"
import {repeatOf} from "./calls.js"
import {Card} from "./card.js"
import {decideByRoute} from "./decisions.js"
import {inbox} from "./inbox.js"

export class ApprovalView {
	#failure = null
	#signal

	constructor({id}, signal) {
		this.#signal = signal
		this.remote = new Remote(() => call(pathOf("approvals", id)))
		const look = () => this.remote.load()
		watch({subject: "approvals", look, isWaiting: () => this.#isUnsettled, signal})
		look()
		focusSoon("h1")
	}

	get #isMissing() {
		return this.remote.problem?.status === 404
	}

	get #isUnsettled() {
		const {data, problem: failure} = this.remote
		if (failure || !data) return !this.#isMissing
		return data.status === "pending" || (data.status === "approved" && !data.outcome)
	}

	view() {
		const back = h("a.button.quiet", {href: "#/approvals"}, icon("back"), "All approvals")
		const {data} = this.remote
		const content = this.#isMissing
			? notHere()
			: data
				? this.#content(data)
				: progressOf(this.remote)
		return h("main.view", topBar("Approval", back), h(".scroller", h(".column.stack", content)))
	}

	#content(approval) {
		const {messages} = approval
		const reply = messages.at(-1)
		const part = reply?.parts.find(each => each.toolCallId === approval.call_id)
		const askedAgainAs = repeatOf(approval, reply)?.id
		const decide = (shown, verdict) => this.#decide(shown, verdict)
		return [
			request(messages.findLast(({role}) => role === "user")),
			h(Card, {approval: {...approval, askedAgainAs}, part, decide}),
			progressOf(this.remote),
			h(
				".buttons",
				askedAgainAs && h("a.button.primary", {href: addressOf(askedAgainAs)}, "Answer again"),
				button("Next approval", () => this.#goToNext(approval), {
					kind: "plain.onward",
					mark: "next",
				}),
			),
			this.#failure && problem(this.#failure.message),
			fold("panel", "conversation", "Conversation", () =>
				transcript(messages, {status: "waiting"}),
			),
			approval.may_audit && fold("panel", "audit", "Audit trail", () => trailOf(approval)),
		]
	}

	async #decide(approval, verdict) {
		const answer = await decideByRoute(approval, verdict, () => this.remote.load())
		const again = repeatOf(answer, this.remote.data.messages.at(-1))
		if (again && !this.#signal.aborted) location.replace(addressOf(again.id))
		return answer
	}

	async #goToNext(approval) {
		try {
			const next = await inbox.after(approval)
			if (this.#signal.aborted) return
			inbox.place.opened = next ? {id: next.id, requested_at: next.requested_at} : null
			// In this one's place, so that Back leads to the list.
			location.replace(next ? addressOf(next.id) : "#/approvals")
		} catch (error) {
			this.#failure = error
		}
	}
}

const addressOf = id => `#/${pathOf("approvals", id)}`

const notHere = () =>
	blank(
		icon("alert"),
		"This approval isn’t here for you",
		h("p", "It may be meant for someone else, or its chat was deleted."),
	)

function request(prompt) {
	if (!prompt) return null
	const [words, files] = [wordsOf(prompt), partsOfType(prompt, "file")]
	return section(
		"The request",
		h(".request", words && writing(words), files.length > 0 && h(".chips", files.map(file))),
	)
}

function trailOf({id, call_id, thread_id, requested_by, source, status, votes, outcome}) {
	const query = new URLSearchParams({owner: requested_by, source})
	const path = `${pathOf("chat", thread_id)}/audit?${query}`
	const isWanted = entry => (call_id ? entry.call_id === call_id : entry.approval_id === id)
	// Under a new key, it is read again.
	const key = [id, status, votes.length, outcome].join()
	return later("admin/trail.js", ({Trail}) => h(Trail, {key, path, isWanted}))
}
