// The admin's screens, which are loaded on demand. All that each one shows is in its address.

import {h} from "../base/view.js"
import {session} from "../session/session.js"
import {focusSoon} from "../ui/controls.js"
import {Audit} from "./audit.js"
import {addressOf, currentPlace, filters, lastDays} from "./filters.js"
import {People} from "./people.js"
import {Usage} from "./usage.js"

const ANYONE = {owner: "", source: ""}
/** `defaults()` has a value for each of a tab's filters. */
const TABS = [
	{name: "usage", label: "Usage", screen: Usage, defaults: () => lastDays(30)},
	{
		name: "audit",
		label: "Audit trail",
		screen: Audit,
		defaults: () => ({...lastDays(7), ...ANYONE}),
	},
	{name: "people", label: "People", screen: People, defaults: () => ANYONE},
]

export class Admin {
	#address = null
	#typed = null
	/** Under a new one, the screen is made and read again. */
	#visit = 0

	constructor() {
		focusSoon("h1")
	}

	view() {
		const place = currentPlace()
		const tabs = session.person.may.includes("admin") ? TABS : TABS.slice(-1)
		const tab = tabs.find(({name}) => name === place.name) ?? tabs[0]
		const query = {...tab.defaults(), ...place.query}
		if (this.#address !== location.hash) {
			this.#address = location.hash
			this.#typed = Object.fromEntries(Object.keys(tab.defaults()).map(name => [name, query[name]]))
			this.#visit += 1
		}
		const show = wanted => {
			location.hash = addressOf(tab.name, wanted)
			this.#address = null
		}
		return h(
			".view.admin",
			tabs.length > 1 && h(".toolbar", tabLinks(tabs, tab)),
			h(
				".scroller",
				{tabindex: 0, role: "region", "aria-label": tab.label},
				h(
					".column.stack",
					!query.chat && filters(this.#typed, show),
					h(tab.screen, {key: this.#visit, query, typed: this.#typed}),
				),
			),
		)
	}
}

function tabLinks(tabs, current) {
	const link = ({name, label}) =>
		h(
			"a.button.tab",
			{href: addressOf(name), "aria-current": name === current.name && "page"},
			label,
		)
	return h("nav.tabs", {"aria-label": "Admin"}, tabs.map(link))
}
