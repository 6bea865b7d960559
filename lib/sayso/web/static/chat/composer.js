// The message box.

import {h} from "../base/view.js"
import {bound, button, focusSoon, iconButton, problem} from "../ui/controls.js"
import {icon} from "../ui/icons.js"

const PICKED_TYPES =
	"image/png,image/jpeg,image/gif,image/webp,.pdf,text/*,.md,.json,.yaml,.yml,.log"

/** On a phone, focus would raise the keyboard over what there is to read. */
export function focusComposer() {
	focusSoon(matchMedia("(pointer: coarse)").matches ? "h1" : "#message")
}

/** `above` is drawn over it, in the same dock. */
export function composer(chat, above) {
	const {outbox} = chat
	const {files} = outbox.draft
	const onsubmit = event => {
		event.preventDefault()
		return chat.send()
	}
	const onpaste = ({clipboardData}) =>
		!clipboardData.getData("text") && outbox.attach([...clipboardData.files])
	return h(
		".dock",
		{created: focusComposer},
		problems(chat),
		above,
		h(
			"form.composer",
			{onsubmit, onpaste},
			files.length > 0 &&
				h(
					"ul.chips",
					{"aria-label": "Attachments"},
					files.map(part => chip(part, outbox)),
				),
			h(".entry", picker(outbox), box(outbox), actions(chat)),
		),
	)
}

function problems(chat) {
	const unsent = chat.outbox.problem
	if (unsent) return problem(unsent.message, unsent.canRetry && (() => chat.send()))
	if (chat.problem?.isForNow && !chat.isBusy) chat.problem = null
	return chat.problem && problem(chat.problem.message)
}

function box(outbox) {
	const onkeydown = event => {
		// Safari ends an IME's composition before it sends that Enter, with this code.
		const isComposing = event.isComposing || event.keyCode === 229
		if (event.key !== "Enter" || event.shiftKey || isComposing) return
		event.preventDefault()
		event.target.form.requestSubmit()
	}
	return h("textarea", {
		id: "message",
		rows: 1,
		dir: "auto",
		"aria-label": "Message",
		placeholder: "Message…",
		enterkeyhint: "send",
		onkeydown,
		...bound(outbox.draft, "text"),
	})
}

function picker(outbox) {
	const onchange = ({target}) => outbox.attach([...target.files]).then(() => (target.value = ""))
	return [
		iconButton("attach", "Attach a file", () => document.getElementById("picker").click()),
		h("input", {
			id: "picker",
			type: "file",
			multiple: true,
			hidden: true,
			accept: PICKED_TYPES,
			onchange,
		}),
	]
}

function actions(chat) {
	const {thread} = chat
	const stop = () => {
		focusComposer()
		return chat.stop()
	}
	// With no reply under way, Stop withdraws every wait. Those in the background have their own.
	const isReplying = thread.status === "running" && !thread.isForEarlier
	const isGoingOn = ["running", "waiting"].includes(thread.status)
	const canStop = isReplying || (isGoingOn && !thread.hasBackgroundWaits)
	return [
		canStop &&
			button("Stop", stop, {kind: "plain.stop", mark: "stop", disabled: thread.isStopping}),
		!thread.isWorking &&
			h(
				"button.round.primary",
				{"aria-label": "Send", title: "Send", disabled: chat.isBusy, onclick: focusComposer},
				icon("send"),
			),
	]
}

function chip(part, outbox) {
	const remove = () => {
		outbox.detach(part)
		focusComposer()
	}
	return h(
		part.url ? "li.chip" : "li.chip.gone",
		icon(part.url ? "file" : "alert"),
		h("bdi", part.filename),
		!part.url && h("span", "is gone. Attach it again."),
		iconButton("close", `Remove ${part.filename}`, remove),
	)
}
