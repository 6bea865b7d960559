// Which view an address names.

import {ApprovalView} from "../approvals/approval-view.js"
import {InboxView} from "../approvals/inbox-view.js"
import {h} from "../base/view.js"
import {ChatView} from "../chat/chat-view.js"
import {chatOf, newChat} from "../chat/chats.js"
import {topBar} from "../ui/bar.js"
import {later} from "../ui/later.js"

/** By an address's first segment. Each is given the rest of it, and returns a `main.view`. */
const VIEWS = new Map([
	["chat", id => chatView(id ? chatOf(id) : newChat())],
	["approvals", id => (id ? h(ApprovalView, {key: id, id}) : h(InboxView))],
	[
		"admin",
		() =>
			h(
				"main.view",
				topBar("Admin"),
				later("admin/admin.js", ({Admin}) => h(Admin)),
			),
	],
])

const chatView = chat => h(ChatView, {key: chat.id, chat})

export function currentRoute() {
	const [, name, id = ""] = location.hash.match(/^#\/([^/]+)(?:\/(.*?))?\/?$/) ?? []
	return VIEWS.has(name) ? {name, id: unescaped(id)} : {name: "chat", id: ""}
}

export function currentView() {
	const {name, id} = currentRoute()
	return VIEWS.get(name)(id)
}

function unescaped(text) {
	try {
		return decodeURIComponent(text)
	} catch {
		return text
	}
}
