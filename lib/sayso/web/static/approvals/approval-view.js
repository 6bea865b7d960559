// One approval, at its own address. Opening it only reads.

import {call} from "../base/api.js"
import {pathOf} from "../base/site.js"
import {h} from "../base/view.js"
import {watch} from "../base/watching.js"
import {Conversation} from "../chat/history.js"
import {approvalsOf, isOpen, partsOfType, wordsOf} from "../chat/messages.js"
import {transcript} from "../chat/transcript.js"
import {topBar} from "../ui/bar.js"
import {blank, button, focusSoon, fold, problem, progressOf, section} from "../ui/controls.js"
import {file} from "../ui/files.js"
import {icon} from "../ui/icons.js"
import {later} from "../ui/later.js"
import {writing} from "../ui/values.js"
import {Batch} from "./batch.js"
import {approvalIn, backgroundWait, batchesIn, repeatOf} from "./calls.js"
import {Card} from "./card.js"
import {decideByRoute} from "./decisions.js"
import {withExactInput} from "./exact.js"
import {grantItem, isInForce} from "./grants.js"
import {inbox, isSame} from "./inbox.js"

export class ApprovalView {
	#failure = null
	#signal

	constructor({id}, signal) {
		this.#signal = signal
		this.remote = new Conversation(pathOf("approvals", id))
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

		return [data, ...approvalsOf(replyOf(data))].some(isOpen)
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
		const reply = replyOf(approval)
		const part = reply?.parts.find(each => each.toolCallId === approval.call_id)
		const askedAgainAs = repeatOf(approval, reply)?.id
		const decide = (shown, verdict) => this.#decide(shown, verdict)
		return [
			request(messages.slice(0, messages.indexOf(reply) + 1).findLast(({role}) => role === "user")),
			h(Card, {
				approval: {...approval, askedAgainAs},
				part,
				decide,
				wait: part && backgroundWait(part, reply),
			}),
			this.#grant(approval),
			part && this.#batch(part, reply, decide),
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
			messages.length > 0 &&
				fold("panel", "conversation", "Conversation", () => [
					this.remote.earlierButton(),
					transcript(messages, {waits: [], brief: true}),
				]),
			approval.may_audit && fold("panel", "audit", "Audit trail", () => trailOf(approval)),
		]
	}

	#grant({grant, may_revoke}) {
		const revoke = async () => {
			this.#failure = null
			await call(pathOf("grants", grant.id), {method: "DELETE"}).catch(
				error => (this.#failure = error),
			)
			await this.remote.load()
			focusSoon(".card")
		}
		const item = grant && isInForce(grant) && grantItem(grant, may_revoke && revoke)
		return item && section("Its grant", h("ul.entries", item))
	}

	/** The calls that this one was asked about with. */
	#batch(part, reply, decide) {
		const parts = batchesIn(reply).find(each => each.includes(part))
		const calls = parts?.map(each => ({
			approval: withExactInput(approvalIn(reply, each)),
			part: each,
			wait: backgroundWait(each, reply),
			decide,
		}))
		const props = {name: parts?.[0].toolCallId, calls, look: () => this.remote.load()}
		return calls && section("Asked together", h(Batch, props))
	}

	async #decide(approval, verdict) {
		const answer = await decideByRoute(approval, verdict, () => this.remote.load())
		const again = repeatOf(answer, replyOf(this.remote.data))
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

/** The chat may have gone on since the reply that asked. */
const replyOf = approval =>
	approval.messages.findLast(message => approvalsOf(message).some(each => isSame(each, approval)))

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

function trailOf({id, status, votes, outcome, grant}) {
	const path = `${pathOf("approvals", id)}/audit`
	// Under a new key, it is read again.
	const key = [id, status, votes.length, outcome, grant?.uses_left].join()
	return later("admin/trail.js", ({Trail}) => h(Trail, {key, path}))
}
