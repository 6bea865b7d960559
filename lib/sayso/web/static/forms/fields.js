// The controls of a form, one for each entry.

import {h} from "../base/view.js"
import {readable} from "../base/words.js"
import {button, focusSoon, iconButton} from "../ui/controls.js"
import {visible} from "../ui/values.js"
import {choose, entryFor} from "./entries.js"
import {textFor} from "./reading.js"
import {fieldOf, itemShape, optionName} from "./shapes.js"

const INPUT_TYPES = {date: "date", time: "time", "date-time": "datetime-local"}
const HINTS = {
	"date-time": `In your time zone, ${Intl.DateTimeFormat().resolvedOptions().timeZone}.`,
	duration: "Such as 90 minutes or 2 days.",
}

export function field(label, shape, entry) {
	const {id} = entry
	const name = [visible(label), !shape.isRequired && h("span.hint", " (optional)")]
	const about = [shape.description, HINTS[shape.kind]].filter(Boolean).join(" ")
	const hint = about && h("p.hint", {id: `${id}-hint`}, about)
	const error = entry.problem && h("p.field-error", {id: `${id}-error`}, entry.problem)
	const state = {
		id,
		"aria-describedby":
			[error && `${id}-error`, hint && `${id}-hint`].filter(Boolean).join(" ") || null,
		"data-invalid": Boolean(error),
	}
	// What was wrong may be right now. This also hears the fields within.
	const own = {key: id, oninput: () => (entry.problem = null)}
	const many = {group, list, choices}[shape.kind]
	if (many) {
		const content = many(shape, entry, label)
		return h(
			"fieldset.field",
			{...own, ...state, tabindex: -1},
			h("legend", name),
			hint,
			content,
			error,
		)
	}
	const props = {
		...state,
		"aria-required": String(shape.isRequired),
		"aria-invalid": String(!!error),
	}
	const control =
		shape.kind === "either" ? either(shape, entry, props) : single(shape, entry, props)
	const inner = shape.kind === "either" && chosen(shape, entry, label)
	return h(".field", own, h("label", {for: id}, name), hint, control, error, inner)
}

export function group(shape, entry) {
	const each = ([name, child]) => {
		const {label, shape: childShape} = fieldOf(shape, name)
		return field(label, childShape, child)
	}
	return h(shape.prefixItems ? ".fields.tuple" : ".fields", entry.fields.map(each))
}

function list(shape, entry, label) {
	const item = itemShape(shape)
	const change = (items, target) => {
		entry.items = items
		// Adding and removing are input too, for whatever is listening further up.
		target.dispatchEvent(new Event("input", {bubbles: true}))
	}
	const add = ({currentTarget}) => {
		const added = entryFor(item)
		change([...entry.items, added], currentTarget)
		focusSoon(`:is([id="${added.id}"], [id="${added.id}"] *):is(input, select, textarea)`)
	}
	const row = (child, at) => {
		const name = `${label} ${at + 1}`
		const remove = ({currentTarget}) => change(entry.items.toSpliced(at, 1), currentTarget)
		return h(
			"li",
			{key: child.id},
			field(name, item, child),
			iconButton("close", `Remove ${name}`, remove),
		)
	}
	const isFull = entry.items.length >= shape.maxItems
	return [
		entry.items.length > 0 && h("ol.rows", entry.items.map(row)),
		h("div", button("Add", add, {mark: "plus", "aria-label": `Add to ${label}`, disabled: isFull})),
	]
}

function choices({values}, entry) {
	const current = () => entry.typed ?? entry.given ?? []
	const each = (value, at) => {
		const oninput = ({target}) => {
			const others = current().filter(other => other !== value)
			entry.typed = target.checked ? [...others, value] : others
		}
		const box = h("input", {type: "checkbox", checked: current().includes(value), oninput})
		return h("label.check", box, choiceNames(values)[at])
	}
	return h(".chips", values.map(each))
}

function either(shape, entry, props) {
	const oninput = ({target}) => choose(shape, entry, Number(target.value || -1))
	const value = entry.option < 0 ? "" : String(entry.option)
	return select(shape.options.map(optionName), {...props, value, oninput})
}

function chosen(shape, {option, inner}, label) {
	const picked = shape.options[option]
	if (!inner || picked.kind === "nothing") return null
	return h(".chosen", field(`${label}: ${optionName(picked).toLowerCase()}`, picked, inner))
}

function single(shape, entry, props) {
	const {kind} = shape
	const start = textFor(shape, entry.given)
	const all = {
		...props,
		value: entry.typed ?? start,
		oninput: event => (entry.typed = event.target.value),
	}
	if (kind === "choice") return select(choiceNames(shape.values), all)
	if (kind === "text" && /\n|.{60}/.test(start))
		return h("textarea", {...all, rows: 4, dir: "auto"})
	// A phone's number pad has no minus sign.
	const isPositive = (shape.minimum ?? shape.exclusiveMinimum) >= 0
	return h("input", {
		...all,
		type: INPUT_TYPES[kind],
		inputmode: isPositive && "decimal",
		step: /:\d\d:/.test(start) && INPUT_TYPES[kind] && 1,
		dir: kind === "text" && "auto",
		autocomplete: "off",
	})
}

const select = (names, props) =>
	h(
		"select",
		props,
		h("option", {value: ""}, "Choose…"),
		names.map((name, at) => h("option", {value: String(at)}, name)),
	)

/** `next_day` reads as "Next day". Codes, and names that would then look alike, are left alone. */
function choiceNames(values) {
	const nameOf = value => {
		if (typeof value === "boolean") return value ? "Yes" : "No"
		return /^[a-z]{2,}(_[a-z\d]+)*$/.test(value) ? readable(String(value)) : String(value)
	}
	const names = values.map(nameOf)
	return new Set(names).size === names.length ? names : values.map(String)
}
