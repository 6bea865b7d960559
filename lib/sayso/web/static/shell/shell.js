// The frame around every view, for someone who is signed in.

import {inbox} from "../approvals/inbox.js"
import {h, redraw} from "../base/view.js"
import {watch} from "../base/watching.js"
import {chatList, resumeChats} from "../chat/chats.js"
import {session} from "../session/session.js"
import {drawer} from "../ui/bar.js"
import {currentView} from "./routes.js"
import {Sidebar} from "./sidebar.js"

const NARROW = matchMedia("(max-width: 48rem)")

export class Shell {
	constructor(_, signal) {
		const closeDrawer = () => {
			drawer.isOpen = false
			redraw()
		}
		addEventListener("hashchange", closeDrawer, {signal})
		NARROW.addEventListener("change", closeDrawer, {signal})
		// A file that is dropped beside its target must not replace the page.
		const keepPage = event => event.dataTransfer.types.includes("Files") && event.preventDefault()
		for (const type of ["dragover", "drop"]) addEventListener(type, keepPage, {signal})

		// Without a further role, a person's only approvals are those that they asked for.
		const decidesForOthers = session.person.roles.some(role => !["user", "guest"].includes(role))
		watch({
			subject: "approvals",
			look: () => inbox.refresh(),
			isWaiting: () => decidesForOthers || inbox.isShown || inbox.hasFailed,
			every: 20_000,
			signal,
		})
		watch({
			subject: "chats",
			look: () => chatList.load(),
			isWaiting: () => chatList.problem,
			signal,
		})
		chatList.load()
		resumeChats()
	}

	view() {
		return h(
			".frame",
			{
				"data-drawer-open": drawer.isOpen,
				"data-has-approvals": inbox.count > 0,
				onkeydown: event => event.key === "Escape" && drawer.close(),
				// By now the inbox has said whether it is shown, and is then being loaded in full.
				created: () => inbox.isShown || session.person.is_guest || inbox.refresh(),
			},
			h(Sidebar),
			drawer.isOpen && h(".backdrop", {onclick: drawer.close}),
			h(".stage", {inert: drawer.isOpen}, currentView()),
		)
	}
}
