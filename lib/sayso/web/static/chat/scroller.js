// The conversation's scrolling. It follows the end, unless the person is busy elsewhere.

import {h} from "../base/view.js"

const NEAR_END_PIXELS = 40

export class Scroller {
	#isAtEnd = true
	#lastTop = 0
	#lastPromptId = null
	#signal

	constructor(_, signal) {
		this.#signal = signal
	}

	view({content, lastPromptId}) {
		if (lastPromptId !== this.#lastPromptId) this.#isAtEnd = true
		this.#lastPromptId = lastPromptId
		return h(
			".scroller",
			{
				tabindex: 0,
				role: "region",
				"aria-label": "Conversation",
				created: element => this.#observe(element),
				drawn: element => this.#follow(element),
				// Someone who unfolds a thing wants to read it where it is.
				onclick: ({target}) =>
					target.closest("summary, .link, [aria-expanded]") && (this.#isAtEnd = false),
			},
			h(".column", content),
		)
	}

	#observe(element) {
		element.addEventListener("scroll", () => {
			const {scrollHeight, scrollTop, clientHeight} = element
			const isAtEnd = scrollHeight - scrollTop - clientHeight < NEAR_END_PIXELS
			if (isAtEnd || scrollTop < this.#lastTop) this.#isAtEnd = isAtEnd
			this.#lastTop = scrollTop
		})
		// For what changes size between drawings: a picture, the window, the message box.
		const sizes = new ResizeObserver(() => this.#follow(element))
		for (const each of [element, element.firstChild]) sizes.observe(each)
		this.#signal.addEventListener("abort", () => sizes.disconnect())
	}

	#follow(element) {
		const isInUse = element.querySelector(
			":is(.controls:enabled, .editor):is(:hover, :focus-within)",
		)
		if (this.#isAtEnd && !isInUse) element.scrollTop = element.scrollHeight
	}
}
