// The sidebar, which is a drawer on a phone.

import {inbox} from "../approvals/inbox.js"
import {NAME, pathOf} from "../base/site.js"
import {afterDraw, h, lazy} from "../base/view.js"
import {matching, period} from "../base/words.js"
import {chatList, listedChats} from "../chat/chats.js"
import {personRow} from "../session/person.js"
import {session} from "../session/session.js"
import {drawer} from "../ui/bar.js"
import {button, iconButton, searchBox} from "../ui/controls.js"
import {icon, logo} from "../ui/icons.js"
import {currentRoute} from "./routes.js"

/** The server can't search, so a search loads this many titles, and more on request. */
const SEARCHED_CHATS = 500

export class Sidebar {
	#query = ""

	view() {
		const route = currentRoute()
		const count = inbox.count > 99 ? "99+" : inbox.count
		return h(
			"nav.sidebar",
			{id: "sidebar", "aria-label": "Chats and approvals"},
			h(
				".brand",
				logo(),
				h("bdi", NAME),
				drawer.isOpen && iconButton("close", "Close menu", drawer.close),
			),
			link("#/", route.name === "chat" && !route.id, icon("plus"), "New chat"),
			!session.person.is_guest &&
				link(
					"#/approvals",
					route.name === "approvals",
					icon("inbox"),
					"Approvals",
					inbox.count > 0 && h("span.count", count),
				),
			session.person.may.some(role => role !== "erase") &&
				link("#/admin", route.name === "admin", icon("chart"), "Admin"),
			searchBox("Search chats", {value: this.#query, oninput: event => this.#search(event)}),
			h(".threads", {tabindex: -1}, this.#chats(route), this.#foot()),
			personRow(),
		)
	}

	#search({target}) {
		const isStart = !this.#query
		this.#query = target.value
		if (isStart) chatList.more(SEARCHED_CHATS)
	}

	#chats(route) {
		const chats = matching(listedChats(), this.#query, chat => chat.title)
		if (!chats.length) {
			const why = this.#query ? "No chat’s title has those words." : "Your chats will be here."
			return chatList.data && h("p.hint", why)
		}
		const item = ({id, title, note}) =>
			h(
				"li",
				{key: id},
				link(
					`#/${pathOf("chat", id)}`,
					route.name === "chat" && route.id === id,
					h("bdi", {title}, title || "A file"),
					note && h("span.hint", note),
				),
			)
		const groups = () =>
			[...Map.groupBy(chats, chat => period(chat.updated_at))].map(([heading, some]) =>
				h("div", {key: heading}, h("p.label", heading), h("ul", some.map(item))),
			)
		return lazy("chats", `"${this.#query}"`, () => h("div", groups()))
	}

	#foot() {
		if (chatList.problem) {
			const retry = button("Try again", () => chatList.load(), {kind: "link"})
			return h("p.hint", "Couldn’t load your chats. ", retry)
		}
		const label = this.#query ? "Search older chats" : "Show more"
		return chatList.hasMore && button(label, () => this.#showMore(), {kind: "quiet"})
	}

	async #showMore() {
		const links = () => document.querySelectorAll(".threads a")
		const count = links().length
		await chatList.more()
		afterDraw(() => document.activeElement.closest(".threads") && links()[count]?.focus())
	}
}

function link(href, isCurrent, ...content) {
	const onclick = () => (isCurrent ? drawer.close() : (drawer.isOpen = false))
	return h("a.item", {href, "aria-current": isCurrent && "page", onclick}, content)
}
