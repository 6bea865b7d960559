// The addresses of the admin's screens, and the form that leads to them.

import {withQuery} from "../base/site.js"
import {h} from "../base/view.js"
import {session} from "../session/session.js"
import {bound, notice} from "../ui/controls.js"

export const DAY_MS = 86_400_000

export const addressOf = (name, query = {}) => withQuery(`#/admin/${name}`, query)

export function currentPlace() {
	const [, name, query] = location.hash.match(/^#\/admin\/?(\w*)\/?(.*)/)
	return {name, query: Object.fromEntries(new URLSearchParams(query))}
}

/** As the server takes and gives days: in UTC, such as 2026-12-31. */
export const dayOf = ms => new Date(ms).toISOString().slice(0, 10)

export const lastDays = count => ({
	since: dayOf(Date.now() - (count - 1) * DAY_MS),
	until: dayOf(Date.now()),
})

const FIELDS = {
	since: () => ["From (UTC)", {type: "date"}],
	until: () => ["To (UTC)", {type: "date"}],
	owner: () => ["Person", {autocapitalize: "off"}],
	source: () => ["Signed in by", {placeholder: session.person.source, autocapitalize: "off"}],
}

/** A form with a field for each of `typed`. `show` is given their values. */
export function filters(typed, show) {
	const onsubmit = event => {
		event.preventDefault()
		const query = Object.entries(typed).map(([field, text]) => [field, text.trim()])
		show(Object.fromEntries(query))
	}
	const field = each => {
		const [label, props] = FIELDS[each]()
		return h("label.field", label, h("input", {...props, ...bound(typed, each)}))
	}
	return h("form.filters", {onsubmit}, Object.keys(typed).map(field), h("button.plain", "Show"))
}

export const backfillNote = page =>
	page?.needs_backfill &&
	notice(
		"Chats from before the last upgrade are left out until ",
		h("code", "sayso backfill"),
		" has run.",
	)
