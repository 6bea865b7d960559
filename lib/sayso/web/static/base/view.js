// Drawing. A view describes what should be shown, and the document is changed only where it
// differs, so focus, selections, scroll positions and half-typed text are never disturbed.

const TEXT = "#text"
const PROPERTIES = ["value", "checked"]
const NOT_ATTRIBUTES = ["key", "created", "drawn", ...PROPERTIES]

let drawRoot = null
let frame = null
/** Whether the next drawing, and the one under way, look inside every `lazy` part. */
let wantsThorough = true
let isThorough = true
const callbacks = []
const observers = []

class View {
	constructor(type, props, children) {
		this.type = type
		this.props = props
		this.children = children
	}
}

/**
 * `h("p.note", {title}, "text", child)` describes an element. Strings only ever become text.
 * Children that are false, null or undefined are left out. Besides attributes, it takes:
 *
 * - `key`, which tells it from siblings of the same type;
 * - `onclick` and the like, after which the page is drawn again;
 * - `created(element)`, and `drawn(element)` for after every drawing.
 *
 * `h(Card, props)` describes a widget: an instance of a class with a `view(props)`, which lasts
 * while it is shown. Its constructor is given the props, and a signal that aborts at its end.
 */
export function h(type, ...children) {
	const props = children[0]?.constructor === Object ? children.shift() : {}
	return new View(type, props, children)
}

/** A part of a long list, which `redrawLightly` skips while `subject` is the same object. */
export const lazy = (key, subject, view) => h(Lazy, {key, subject, view})

class Lazy {
	view({view}) {
		return view()
	}
}

export function mount(element, view) {
	const root = {node: element, slots: []}
	element.replaceChildren()
	drawRoot = () => patchChildren(root, [view()])
	redraw()
}

/** Draws at the next frame: once however often it is asked, and not at all in a hidden tab. */
export function redraw() {
	wantsThorough = true
	redrawLightly()
}

/** For each keystroke and each word of an answer, which must not cost a whole transcript. */
export function redrawLightly() {
	frame ??= requestAnimationFrame(draw)
}

export function afterDraw(callback) {
	callbacks.push(callback)
	redraw()
}

/** `observer` is called before each drawing, and what it returns is called after it. */
export const aroundDraw = observer => observers.push(observer)

function draw() {
	frame = null
	isThorough = wantsThorough
	wantsThorough = false
	const endings = observers.map(observer => observer())
	const restoreFocus = noteFocus()
	const asked = callbacks.splice(0)
	drawRoot()
	restoreFocus()
	for (const callback of [...callbacks.splice(0), ...asked, ...endings]) callback()
}

/** Focus stays with an element that moves. From one that goes, it passes to what was around it. */
function noteFocus() {
	const homes = []
	for (let at = document.activeElement; at; at = at.parentElement?.closest("[tabindex]")) {
		homes.push(at)
	}
	return () => {
		const home = homes.find(each => each.isConnected && !each.matches(":disabled"))
		if (home !== document.activeElement) home?.focus({preventScroll: true})
	}
}

/** A slot holds what a view was drawn as: its node, and its children's slots or its widget. */
function patchChildren(parent, children) {
	const unused = new Map(parent.slots.map(slot => [slot.key, slot]))
	const counts = new Map()
	parent.slots = viewsOf(children).map(view => {
		const name = `${view.type.name ?? view.type} ${view.props.key ?? ""}`
		counts.set(name, (counts.get(name) ?? 0) + 1)
		const key = `${counts.get(name)} ${name}`
		const slot = patch(unused.get(key), view)
		unused.delete(key)
		slot.key = key
		return slot
	})
	for (const slot of unused.values()) remove(slot)
	let next = parent.slots.length > 0 && parent.node.firstChild
	for (const {node} of parent.slots) {
		if (node === next) next = next.nextSibling
		else parent.node.insertBefore(node, next)
	}
}

function viewsOf(children) {
	return children
		.flat(Infinity)
		.filter(child => child || child === 0)
		.map(child => (child instanceof View ? child : textView(String(child))))
}

const textView = text => new View(TEXT, {text})

function patch(old, view) {
	const fits = old?.type === view.type && old.props.key === view.props.key
	if (old && !fits) remove(old)
	const slot = fits ? old : {type: view.type, props: {}, slots: []}
	if (view.type === TEXT) patchText(slot, view.props.text)
	else if (typeof view.type === "string") patchElement(slot, view)
	else patchWidget(slot, view.props)
	slot.props = view.props
	return slot
}

function patchText(slot, text) {
	slot.node ??= new Text()
	const shown = slot.props.text ?? ""
	if (text === shown) return
	// Adding to a text keeps a selection within it.
	if (text.startsWith(shown)) slot.node.appendData(text.slice(shown.length))
	else slot.node.data = text
}

function patchElement(slot, {type, props, children}) {
	const isNew = !slot.node
	const element = (slot.node ??= createElement(type))
	for (const name in {...slot.props, ...props}) {
		if (name.startsWith("on")) element[name] ??= event => handle(slot.props[name], event)
		else if (props[name] !== slot.props[name]) setAttribute(element, name, props[name])
	}
	patchChildren(slot, children)
	for (const name of PROPERTIES) {
		if (name in props && element[name] !== props[name]) element[name] = props[name]
	}
	if (isNew && props.created) callbacks.push(() => props.created(element))
	if (props.drawn) callbacks.push(() => props.drawn(element))
}

function createElement(selector) {
	const [tag, ...classes] = selector.split(".")
	const element = ["svg", "path"].includes(tag)
		? document.createElementNS("http://www.w3.org/2000/svg", tag)
		: document.createElement(tag || "div")
	if (classes.length) element.classList.add(...classes)
	return element
}

function setAttribute(element, name, value) {
	if (NOT_ATTRIBUTES.includes(name)) return
	if (value == null || value === false) element.removeAttribute(name)
	else element.setAttribute(name, value === true ? "" : value)
}

function handle(handler, event) {
	const result = handler?.(event)
	if (result instanceof Promise) result.finally(redraw)
	if (["input", "keydown"].includes(event.type)) redrawLightly()
	else redraw()
}

function patchWidget(slot, props) {
	const isSame = slot.type === Lazy && props.subject && props.subject === slot.props.subject
	if (isSame && !isThorough && !slot.node.contains(document.activeElement)) return
	let view
	try {
		slot.life ??= new AbortController()
		slot.widget ??= new slot.type(props, slot.life.signal)
		view = slot.widget.view(props) || textView("")
	} catch (error) {
		// One odd message must not take the rest of the page with it.
		reportError(error)
		view = h("p.problem", "This part of the page couldn’t be shown.")
	}
	slot.slots = [patch(slot.slots[0], view)]
	slot.node = slot.slots[0].node
}

function remove(slot) {
	slot.node.remove()
	end(slot)
}

function end(slot) {
	slot.life?.abort()
	slot.slots.forEach(end)
}
