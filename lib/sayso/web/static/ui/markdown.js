// HTML for a model's Markdown, which the server renders. Texts wanted together share a request.

import {call, pause} from "../base/api.js"
import {newId} from "../base/json.js"
import {h, redraw} from "../base/view.js"

// The server's limits for one request.
const MAX_TEXTS = 1000
const MAX_CHARACTERS = 200_000
const KEPT_TEXTS = 5000
const RETRY_AFTER_MS = [1000, 4000, 15_000, 60_000]
const MAY_BE_MARKDOWN = /[*_`#|[<>~\\&@]|:\/\/|www\.|^\s*(?:[-+=]|\d+[.)])|^(?: {4}|\t)|[^]{2000}/m

const trusted = globalThis.trustedTypes?.createPolicy("markdown", {createHTML: html => html})
const renderings = new Map()
const abandoned = []
let batch = null

/** The view of a text's HTML. It is null until that has come, and for a text that needs none. */
export function markup(text) {
	const {key, html} = renderingOf(text)
	const created = element => (element.innerHTML = trusted?.createHTML(html) ?? html)
	return html ? h(".markup", {key, created}) : null
}

/** Renders texts ahead, so that they don't show as raw Markdown first. It doesn't wait long. */
export function prepare(texts) {
	const answers = texts.map(text => renderingOf(text).answered)
	return Promise.race([Promise.all(answers), pause(1000)])
}

function renderingOf(text) {
	if (!renderings.has(text)) {
		if (renderings.size >= KEPT_TEXTS) renderings.delete(renderings.keys().next().value)
		const rendering = {key: newId(), text, html: null, failures: 0}
		renderings.set(text, rendering)
		if (text.length <= MAX_CHARACTERS && MAY_BE_MARKDOWN.test(text)) ask(rendering)
	}
	return renderings.get(text)
}

function ask(rendering) {
	const size = rendering.text.length
	if (!batch || batch.wanted.length === MAX_TEXTS || batch.size + size > MAX_CHARACTERS) {
		const wanted = []
		batch = {wanted, size: 0, answered: Promise.resolve().then(() => send(wanted))}
	}
	batch.wanted.push(rendering)
	batch.size += size
	rendering.answered = batch.answered
}

async function send(wanted) {
	batch = null
	const body = {texts: wanted.map(({text}) => text)}
	const answer = await call("markdown", {body}).catch(() => null)
	wanted.forEach((rendering, at) => (rendering.html = answer?.html[at] ?? null))
	const failed = wanted.filter(({html}) => html === null)
	for (const rendering of failed) rendering.failures += 1
	const wait = RETRY_AFTER_MS[failed[0]?.failures - 1]
	if (wait) setTimeout(() => failed.forEach(ask), wait)
	else abandoned.push(...failed)
	redraw()
}

addEventListener("online", () => abandoned.splice(0).forEach(ask))
