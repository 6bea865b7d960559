// Arguments and results, shown so that what a person sees is all that there is.

import {stringify} from "../base/json.js"
import {h} from "../base/view.js"
import {counted} from "../base/words.js"
import {button} from "./controls.js"

const SHOWN_CHARACTERS = 800
const SHOWN_LINES = 14
const SHOWN_ITEMS = 40
const DEEPEST = 4
/** Whatever draws nothing, passes for a space, or turns the text around it. */
const HIDDEN = /(?![ \n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/u
/** An emoji is taken whole, since its joiners and selectors are part of what is drawn. */
const EMOJI_OR_HIDDEN = new RegExp(`\\p{RGI_Emoji}|(${HIDDEN.source})`, "gv")
/** What ordinary writing has: tabs, line ends, other spaces, and the joiners of some scripts. */
const ORDINARY = /[\t\r\p{Zs}\u200c\u200d]/u
/** Names that can't be told from others without quotes. */
const UNCLEAR = /^$|^ | $| {2}|["\n]/

/** Text with its hidden characters named. Unless `isExact`, those of ordinary writing pass. */
export function visible(text, isExact = true) {
	const pieces = []
	let end = 0
	for (const {1: hidden, index} of HIDDEN.test(text) ? text.matchAll(EMOJI_OR_HIDDEN) : []) {
		if (!hidden || (!isExact && ORDINARY.test(hidden))) continue
		const code = hidden.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")
		const mark = h("span.hidden-character", {title: "An invisible character"}, `U+${code}`)
		pieces.push(text.slice(end, index), mark)
		end = index + hidden.length
	}
	return h("bdi", pieces, text.slice(end))
}

export const who = name => h("b", visible(name))

export const toolName = name => h("code", visible(name))

/** Something that a person or a tool wrote, to be read as writing. */
export const writing = text => h(LongText, {text, kind: "words", isExact: false})

/** Data that will be acted on, to the last character. */
export const exactly = data => value(data, true, 0)

/** Data that is only there to be read. */
export const loosely = data => value(data, false, 0)

export const hasAny = entries => Object.keys(entries ?? {}).length > 0

/** One line of a call's arguments, to tell it from others. It is not enough to decide on. */
export function glimpse(entries) {
	const pairs = Object.entries(entries ?? {})
		.slice(0, 6)
		.map(([name, item]) => `${name}: ${stringify(item).slice(0, 120)}`)
	return pairs.length > 0 && h("p.glimpse", visible(pairs.join(", ").slice(0, 240)))
}

function value(data, isExact, depth) {
	if (typeof data === "string") return h(LongText, {text: data, kind: "string", isExact})
	if (data === null || typeof data !== "object") return h("span.literal", String(data ?? null))
	if (depth < DEEPEST && Object.keys(data).length) return h(Entries, {data, isExact, depth})
	return h(LongText, {text: stringify(data), kind: "literal", isExact})
}

class Entries {
	#isWhole = false

	view({data, isExact, depth}) {
		const entries = Object.entries(data)
		const isList = Array.isArray(data)
		// Every argument is shown. Only a long list within one is folded.
		const shown = this.#isWhole || !(depth || isList) ? entries : entries.slice(0, SHOWN_ITEMS)
		const row = ([name, item]) =>
			h(
				"div",
				{key: name},
				h("dt", visible(UNCLEAR.test(name) ? stringify(name) : name)),
				h("dd", value(item, isExact, depth + 1)),
			)
		return h(
			"div",
			{tabindex: shown.length >= SHOWN_ITEMS && -1},
			h(isList ? "dl.values.items" : "dl.values", shown.map(row)),
			more(entries.length - shown.length, "more item", () => (this.#isWhole = true)),
		)
	}
}

class LongText {
	#isWhole = false

	view({text, kind, isExact}) {
		const start = text
			.slice(0, SHOWN_CHARACTERS)
			.split("\n", SHOWN_LINES)
			.join("\n")
			.replace(/[\ud800-\udbff]$/, "")
		const shown = this.#isWhole ? text : start
		const traits = {"data-long": text.length > 80, "data-cut": shown !== text}
		const span = h(`span.${kind}`, traits, visible(shown, isExact))
		if (start === text) return span
		const left = text.slice(shown.length).replace(/[\udc00-\udfff]/g, "").length
		return h(
			"div",
			{tabindex: -1},
			span,
			more(left, "more character", () => (this.#isWhole = true)),
		)
	}
}

const more = (count, noun, reveal) =>
	count > 0 &&
	h("p.more", `${counted(count, noun)} not shown. `, button("Show all", reveal, {kind: "link"}))
