// The bar above each view, and the drawer that its button opens on a phone.

import {NAME} from "../base/site.js"
import {h} from "../base/view.js"
import {focusSoon, iconButton} from "./controls.js"

export const drawer = {
	isOpen: false,

	open() {
		drawer.isOpen = true
		focusSoon(".sidebar a")
	},

	close() {
		if (drawer.isOpen) focusSoon("#menu")
		drawer.isOpen = false
	},
}

export function setTitle(title) {
	const whole = `${title} · ${NAME}`
	if (document.title !== whole) document.title = whole
}

export function topBar(title, ...tools) {
	const menu = {id: "menu", "aria-controls": "sidebar", "aria-expanded": String(drawer.isOpen)}
	return h(
		"header.bar",
		{drawn: () => setTitle(title)},
		iconButton("menu", "Menu", drawer.open, menu),
		h("h1", {tabindex: -1}, h("bdi", title)),
		tools,
	)
}
