// The dialog. There is one at a time.

import {h, redraw} from "../base/view.js"
import {button, iconButton, problem} from "./controls.js"

let shown = null

/** `content(close)` is its view. Resolves, when it has closed, to what `close` was given. */
export function showDialog(title, content) {
	shown?.resolve()
	return new Promise(resolve => {
		shown = {title, content, resolve}
		redraw()
	})
}

export function openDialog() {
	const own = shown
	if (!own) return null
	const close = answer => {
		own.element.close()
		own.resolve(answer)
		if (shown === own) shown = null
	}
	const created = element => {
		own.element = element
		element.showModal()
	}
	return h(
		"dialog",
		{key: own.title, "aria-label": own.title, created, onclose: () => close()},
		h(
			"header",
			h("h2", own.title),
			iconButton("close", "Close", () => close()),
		),
		own.content(close),
	)
}

/** Resolves to true once the person has agreed and `action`, if there is one, has worked. */
export function confirmed(title, explanation, label, action) {
	let failure = null
	return showDialog(title, close => {
		const agree = async () => {
			try {
				await action?.()
				close(true)
			} catch (error) {
				failure = error
			}
		}
		return [
			explanation,
			failure && problem(failure.message),
			h(
				".buttons",
				button(label, agree, {kind: "danger"}),
				button("Cancel", () => close(), {kind: "quiet"}),
			),
		]
	})
}
