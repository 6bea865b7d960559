// A model's text. Words show at once as plain text, and as Markdown once that has been rendered.

import {h, lazy} from "../base/view.js"
import {markup} from "./markdown.js"

const FIRST_WAIT_MS = 400
const LONGEST_WAIT_MS = 5000
/** A browser lays a whole block out again when it grows, so a long paragraph is several. */
const BLOCKS = /[^]{1,2000}(?:\n|$)|[^]{1,2000}\s|[^]{1,2000}/gu

export const plainText = text =>
	text
		.split(/\n\s*\n/)
		.map(paragraph => paragraph.match(BLOCKS))
		.map(blocks => blocks && h("p.plain-text", blocks.map(line)))

const line = text => h("span.line", text)

/**
 * Text that grows. Finished blocks are rendered now and then, at widening intervals, and the whole
 * once at the end: so each character is sent twice at most, and never a request for each token.
 */
export class Prose {
	#pieces = []
	#settled = ""
	#wait = FIRST_WAIT_MS
	#settledAt = 0

	view({text, isGrowing}) {
		const whole = !isGrowing && markup(text)
		if (whole) return h(".prose", whole)
		if (!text.startsWith(this.#settled)) [this.#pieces, this.#settled] = [[], ""]
		if (isGrowing && Date.now() - this.#settledAt > this.#wait) this.#settle(text)
		const pieces = this.#pieces.map((piece, at) =>
			lazy(at, piece, () => markup(piece) ?? h(".piece", plainText(piece))),
		)
		return h(".prose", pieces, plainText(text.slice(this.#settled.length)))
	}

	#settle(text) {
		const piece = finishedBlocks(text.slice(this.#settled.length))
		if (!piece) return
		this.#pieces.push(piece)
		this.#settled += piece
		this.#settledAt = Date.now()
		this.#wait = Math.min(this.#wait * 1.5, LONGEST_WAIT_MS)
	}
}

/** The text up to its last empty line that is outside a code fence. */
function finishedBlocks(text) {
	let end = 0
	let openFence = null
	for (const found of text.matchAll(/^[ \t]*(?:(`{3,}|~{3,})(.*))?\r?\n/gm)) {
		const [line, fence, rest] = found
		if (!fence) end = openFence ? end : found.index + line.length
		else if (!openFence) openFence = fence
		else if (fence.startsWith(openFence) && !rest.trim()) openFence = null
	}
	return text.slice(0, end)
}
