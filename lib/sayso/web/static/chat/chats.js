// The person's chats: the server's list of them, and those that this page has opened.

import {approvalsChanged} from "../approvals/inbox.js"
import {call} from "../base/api.js"
import {draftsNamed} from "../base/drafts.js"
import {newId} from "../base/json.js"
import {Listing} from "../base/remote.js"
import {tellTabs} from "../base/watching.js"
import {period} from "../base/words.js"
import {Chat} from "./chat.js"
import {approvalsOf} from "./messages.js"

export const chatList = new Listing("chat", "threads", 50)

const opened = new Map()

export function chatOf(id, isNew = false) {
	if (!opened.has(id)) {
		const chat = new Chat(id, isNew)
		opened.set(id, chat)
		keepListsCurrent(chat)
	}
	return opened.get(id)
}

/** It has its id from the start, so that its draft and its first message have one home. */
export function newChat() {
	const [id] = draftsNamed("chat ").find(([, stage]) => stage.isNew && !stage.isBegun) ?? [newId()]
	return chatOf(id, true)
}

export function resumeChats() {
	for (const [id, {sent}] of draftsNamed("message ")) {
		if (sent && !opened.has(id)) chatOf(id).outbox.resume()
	}
}

/** `{id, title, updated_at, note}`, with first the chats that the server may not have yet. */
export function listedChats() {
	const known = new Set(chatList.items.map(({id}) => id))
	const isPending = ({id, stage, outbox}) =>
		stage.isBegun && !known.has(id) && outbox.unconfirmed && (outbox.sending || !outbox.isEmpty)
	const pending = [...opened.values()].filter(isPending).map(({id, title, outbox}) => ({
		id,
		title,
		updated_at: outbox.unconfirmed.created_at,
		note: outbox.sending ? "Sending" : "Not sent",
	}))
	return [...pending, ...chatList.items]
}

export async function deleteChat({id, thread}) {
	await call(thread.path, {method: "DELETE"})
	opened.delete(id)
	tellTabs(thread.path)
	chatsChanged()
	approvalsChanged()
}

function chatsChanged() {
	chatList.load()
	tellTabs("chats")
}

/** The lists are asked for again only when a thread shows that they are out of date. */
function keepListsCurrent({id, thread}) {
	let openIds = null
	let listedUpTo = null
	const checkApprovals = () => {
		const open = thread.messages.flatMap(approvalsOf).filter(({status}) => status === "pending")
		const now = open.map(approval => `${approval.id} ${approval.votes.length}`).join()
		if (openIds !== null && now !== openIds) approvalsChanged()
		openIds = now
	}
	const checkPlace = () => {
		const promptId = thread.messages.findLast(({role}) => role === "user")?.id
		const [first] = chatList.items
		const isInPlace = first?.id === id && period(first.updated_at) === "Today"
		if (promptId !== listedUpTo && !isInPlace) chatsChanged()
		listedUpTo = promptId
	}
	thread.addEventListener("read", () => {
		checkApprovals()
		const isUnlisted = thread.messages.length && !chatList.items.some(chat => chat.id === id)
		if (isUnlisted && chatList.data && !chatList.hasMore) checkPlace()
	})
	thread.addEventListener("changed", () => {
		tellTabs(thread.path)
		checkApprovals()
		checkPlace()
	})
}
