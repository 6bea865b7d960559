// A click counts only on the button that it was aimed at.

import {IS_FRAMED} from "./site.js"
import {aroundDraw} from "./view.js"

/** Long enough to notice a change, and to hold back a click that was on its way. */
const HOLD_MS = 800
const NOTICEABLE_PIXELS = 4

const timers = new WeakMap()
const covered = new WeakSet()
let pointer = new DOMRect(-1, -1)
let firstClicked = null

/** Only Chromium can tell a frame that its host has covered it, or made it transparent. */
const visibility = new IntersectionObserver(
	entries => {
		for (const {target, isVisible} of entries) {
			if (isVisible === false) covered.add(target)
			else covered.delete(target)
		}
	},
	{trackVisibility: true, delay: 100},
)

/** The props of a button that decides something. */
export const WEIGHTY = {
	"data-weighty": true,
	created: button => IS_FRAMED && visibility.observe(button),
}

export const isCovered = button => covered.has(button)

function places() {
	const buttons = [...document.querySelectorAll("[data-weighty]")]
	return new Map(buttons.map(button => [button, button.getBoundingClientRect()]))
}

const overlap = (a, b) =>
	a.left <= b.right && b.left <= a.right && a.top <= b.bottom && b.top <= a.bottom

function hold(button) {
	button.ariaDisabled = "true"
	clearTimeout(timers.get(button))
	timers.set(
		button,
		setTimeout(() => (button.ariaDisabled = null), HOLD_MS),
	)
}

// A weighty button is held for a moment if it moves, takes another's place or comes up under
// the pointer.
aroundDraw(() => {
	const before = places()
	return () => {
		for (const [button, place] of places()) {
			const old = before.get(button)
			const isSurprise = old
				? Math.hypot(place.x - old.x, place.y - old.y) > NOTICEABLE_PIXELS
				: [pointer, ...before.values()].some(other => overlap(place, other))
			if (isSurprise) hold(button)
		}
	}
})

function screenClick(event) {
	const control = event.target.closest("button, a")
	// A key press has no count, and goes to the focus wherever that is drawn.
	if (event.detail === 0) return
	if (event.detail === 1) firstClicked = control
	if (control && (control.ariaDisabled || control !== firstClicked)) {
		event.preventDefault()
		event.stopPropagation()
	}
}

addEventListener("click", screenClick, {capture: true})
for (const type of ["pointerdown", "pointermove"]) {
	addEventListener(type, event => (pointer = new DOMRect(event.x, event.y)), {passive: true})
}
