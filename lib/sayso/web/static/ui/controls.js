// The small parts that every view is made of.

import {IS_FRAMED} from "../base/site.js"
import {afterDraw, h} from "../base/view.js"
import {moment} from "../base/words.js"
import {icon} from "./icons.js"

/** Its label is its key, so that one element never comes to mean something else. */
export function button(label, onclick, {kind = "plain", mark, ...props} = {}) {
	const all = {key: label, type: "button", onclick, ...props}
	return h(`button.${kind}`, all, mark && icon(mark), label)
}

export function iconButton(mark, label, onclick, props) {
	const all = {key: label, type: "button", "aria-label": label, title: label, onclick, ...props}
	return h("button.icon", all, icon(mark))
}

/** The props of a text field that shows and changes `holder[name]`. */
export const bound = (holder, name) => ({
	value: holder[name],
	oninput: event => (holder[name] = event.target.value),
})

export const searchBox = (label, props) =>
	h(
		".search",
		icon("search"),
		h("input", {type: "search", "aria-label": label, placeholder: label, ...props}),
	)

export const problem = (message, retry) =>
	h(
		".problem",
		{role: "alert"},
		icon("alert"),
		h("p", message),
		retry && button("Try again", retry),
	)

export const notice = (...content) =>
	h(".notice", {role: "status"}, icon("alert"), h("div", content))

export const working = words => h("p.working", {role: "status"}, words)

/** What stands in for a `Remote` that has no data yet, or above one that couldn't be renewed. */
export function progressOf(remote) {
	if (remote.problem) return problem(remote.problem.message, () => remote.load())
	return !remote.data && working("Loading…")
}

export const blank = (mark, title, ...rest) => h(".blank", mark, h("h2", title), rest)

export const section = (title, ...content) =>
	h(".section", {key: title}, h("p.label", title), content)

export const time = iso => h("time", {datetime: iso, title: iso}, moment(iso))

/** `content()` is asked for only once the fold has been opened. */
export const fold = (kind, key, summary, content) => h(Fold, {key, kind, summary, content})

class Fold {
	#wasOpened = false

	view({kind, summary, content}) {
		return h(
			`details.${kind}`,
			{ontoggle: () => (this.#wasOpened = true)},
			h("summary", summary, icon("next")),
			this.#wasOpened && h(".unfolded", content()),
		)
	}
}

/** A frame never takes the focus from the site around it. */
export function focusSoon(selector) {
	afterDraw(() => (!IS_FRAMED || document.hasFocus()) && document.querySelector(selector)?.focus())
}

/** For screen readers alone. */
export function announce(text) {
	document.getElementById("announcer").textContent = text
}
