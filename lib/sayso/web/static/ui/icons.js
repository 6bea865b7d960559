// The icons, each one path on a grid of 24.

import {LOGO} from "../base/site.js"
import {h} from "../base/view.js"

const PATHS = {
	alert: "M12 4 2.5 20h19zM12 10v4m0 3v.01",
	attach: "m19 11-7 7a4.2 4.2 0 0 1-6-6l7.5-7.5a2.8 2.8 0 0 1 4 4L10 16a1.4 1.4 0 0 1-2-2l6.5-6.5",
	back: "m14 6-6 6 6 6",
	chart: "M5 20v-8m7 8V4m7 16V9",
	check: "m5 12.5 4.5 4.5L19 7",
	clock: "M12 3a9 9 0 1 0 .01 0M12 7v5l3 2",
	close: "M6 6l12 12M18 6 6 18",
	down: "M7 14V4H3v10zm0 0 4 7c2 0 3-2 2.5-4l-.5-2h6.5l1.5-2-2-9H7",
	edit: "m4 20 1-4.5L16.5 4 20 7.5 8.5 19zM14 6.5l3.5 3.5",
	file: "M6 3h8l4 4v14H6zM13 3v5h5",
	inbox: "M3 13 6 5h12l3 8v6H3zm0 0h5l1.5 3h5l1.5-3h5",
	leave: "M10 4H5v16h5m5-12 4 4-4 4m4-4H10",
	menu: "M4 7h16M4 12h16M4 17h16",
	next: "m10 6 6 6-6 6",
	plus: "M12 5v14M5 12h14",
	redo: "M19.5 13a7.5 7.5 0 1 1-2-6L20 9m0-5v5h-5",
	search: "M11 4a7 7 0 1 0 .01 0M16 16l4.5 4.5",
	send: "M12 19V5m-6 6 6-6 6 6",
	stop: "M7 7h10v10H7z",
	swap: "M4 8h15l-4-4m5 12H5l4 4",
	trail: "M9 6h11M9 12h11M9 18h11M4 6h.5M4 12h.5M4 18h.5",
	trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
	up: "M7 10v10H3V10zm0 0 4-7c2 0 3 2 2.5 4l-.5 2h6.5l1.5 2-2 9H7",
}

export const icon = name =>
	h("svg", {viewBox: "0 0 24 24", "aria-hidden": "true"}, h("path", {d: PATHS[name]}))

export const logo = () => h("img.logo", {src: LOGO, alt: ""})
