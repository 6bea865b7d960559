// Other people's chats: finding a person, their list, and one chat.

import {grantItem, isInForce} from "../approvals/grants.js"
import {call} from "../base/api.js"
import {Listing, Remote} from "../base/remote.js"
import {pathOf, withQuery} from "../base/site.js"
import {h} from "../base/view.js"
import {matching} from "../base/words.js"
import {Conversation} from "../chat/history.js"
import {transcript} from "../chat/transcript.js"
import {session} from "../session/session.js"
import {button, problem, progressOf, section, time} from "../ui/controls.js"
import {icon} from "../ui/icons.js"
import {visible, who} from "../ui/values.js"
import {addressOf, lastDays} from "./filters.js"
import {Trail} from "./trail.js"
import {personKey, personLink, readUsage} from "./usage.js"

const SHOWN_PEOPLE = 100

const may = role => session.person.may.includes(role)

export class People {
	view({query: {owner, source, chat}, typed}) {
		if (!owner) return may("admin") && h(RecentPeople, {words: typed.owner})
		return h(chat ? TheirChat : TheirChats, {whose: {owner, source}, id: chat})
	}
}

const back = (href, ...label) =>
	h("div", h("a.button.quiet", {href}, icon("back"), h("span", label)))

/** The server keeps no list of people, so those with recent usage are offered. */
class RecentPeople {
	recent = new Remote(async () => {
		const {rows} = await readUsage(lastDays(30))
		return [...new Map(rows.map(row => [personKey(row), row])).values()]
	})

	constructor() {
		this.recent.load()
	}

	view({words}) {
		const found = matching(this.recent.data ?? [], words, row => row.owner)
		const items = found.slice(0, SHOWN_PEOPLE).map(row => h("li", h("p", personLink(row))))
		return h(
			".stack",
			progressOf(this.recent),
			found.length > 0 && section("Active in the last 30 days", h("ul.entries", items)),
			found.length > SHOWN_PEOPLE && h("p.hint", "There are more. Type a name to find them."),
		)
	}
}

class TheirChats {
	constructor({whose}) {
		this.list = new Listing(withQuery("chat", whose), "threads", 50)
		this.list.load()
	}

	view({whose}) {
		const {list} = this
		const row = ({id, title, updated_at}) =>
			h(
				"li",
				h(
					"a",
					{href: addressOf("people", {...whose, chat: id})},
					h("div", visible(title || "A file", false), time(updated_at)),
					icon("next"),
				),
			)
		const none = "They have no chats. A name must match exactly, and so must the way they sign in."
		return h(
			".stack",
			back(addressOf("people"), "All people"),
			h(
				".row-head",
				h("h2", "Chats of ", who(whose.owner)),
				may("admin") && h("a", {href: addressOf("audit", whose)}, "Their audit trail"),
			),
			progressOf(list),
			list.data && (list.items.length ? h("ul.inbox", list.items.map(row)) : h("p.hint", none)),
			list.hasMore &&
				h(
					"div",
					button("Show more", () => list.more()),
				),
		)
	}
}

/** Each reading goes into the audit trail, so it is never made unasked. */
class TheirChat {
	#conversation = null
	#failure = null

	view({whose, id}) {
		const trail = () => h(Trail, {path: withQuery(`${pathOf("chat", id)}/audit`, whose)})
		return h(
			".stack",
			{tabindex: -1},
			back(addressOf("people", whose), "Chats of ", visible(whose.owner)),
			this.#conversation ? this.#content() : this.#offer(withQuery(pathOf("chat", id), whose)),
			may("admin") && section("Audit trail", trail()),
		)
	}

	#offer(path) {
		if (!may("read-chats")) return h("p.hint", "Reading its messages takes the role read-chats.")
		const read = () => (this.#conversation = new Conversation(path)).load()
		return h(
			".row-head",
			h("p.hint", "Each reading is recorded in the audit trail, under your name."),
			button("Read the conversation", read),
		)
	}

	#content() {
		const conversation = this.#conversation
		const {data} = conversation
		if (!data) return progressOf(conversation)
		const messages = data.partial ? [...data.messages, data.partial] : data.messages
		const grants = data.grants.filter(isInForce)
		const item = grant => grantItem(grant, may("admin") && (() => this.#revoke(grant)))
		return [
			conversation.earlierButton(),
			transcript(messages, {
				status: data.status,
				waits: data.waits,
				removedCalls: data.removed_calls,
			}),
			grants.length > 0 && section("Grants", h("ul.entries", grants.map(item))),
			this.#failure && problem(this.#failure.message),
		]
	}

	async #revoke(grant) {
		const {data} = this.#conversation
		this.#failure = null
		try {
			await call(pathOf("grants", grant.id), {method: "DELETE"})
			this.#conversation.set({...data, grants: data.grants.filter(each => each !== grant)})
		} catch (error) {
			this.#failure = error
		}
	}
}
