// What has been entered in a form: a tree of plain objects, so that it can be kept as a draft.
//
// An entry has an `id`, the value that it was `given`, and perhaps a `problem`. One for a single
// control gains `typed`. Until then it stands for exactly what was given, which no control could
// promise: they rewrite line ends, and round times.

import {newId} from "../base/json.js"
import {readTyped} from "./reading.js"
import {fieldOf, fits, itemShape} from "./shapes.js"

export function entryFor(shape, value) {
	const given = value === undefined ? shape.default : value
	const entry = {id: newId(), given}
	if (shape.kind === "either") {
		const isLeftOut = given === undefined && !shape.isRequired
		const at = shape.options.findIndex(option => given !== undefined && fits(option, given))
		choose(shape, entry, isLeftOut ? shape.options.length - 1 : at, given)
	} else if (shape.kind === "group") {
		const values = new Map(Object.entries(given ?? {}))
		const names = new Set([...Object.keys(shape.prefixItems ?? shape.properties), ...values.keys()])
		entry.fields = [...names].map(name => [
			name,
			entryFor(fieldOf(shape, name).shape, values.get(name)),
		])
	} else if (shape.kind === "list") {
		const items = shape.isMap ? Object.entries(given ?? {}) : Object.values(given ?? [])
		entry.isMap = shape.isMap
		entry.items = items.map(item => entryFor(itemShape(shape), item))
	} else if (given === undefined && "const" in shape) entry.given = shape.const
	return entry
}

/** Picks one of an `either`'s options, or none with -1. */
export function choose(shape, entry, option, value) {
	entry.option = option
	entry.inner = option < 0 ? null : entryFor(shape.options[option], value)
}

/** The value that an entry stands for. It notes each `problem` that it finds on the way. */
export function valueOf(shape, entry) {
	entry.problem = null
	try {
		const value = READERS[shape.kind] ? READERS[shape.kind](shape, entry) : single(shape, entry)
		if (value === undefined && shape.isRequired) throw new RangeError(missing(shape))
		return value
	} catch (error) {
		if (!(error instanceof RangeError)) throw error
		entry.problem = error.message
	}
}

const missing = ({kind}) => (["choice", "either"].includes(kind) ? "Choose one." : "Fill this in.")

const READERS = {
	nothing: () => null,

	either(shape, {option, inner, given}) {
		if (!inner) return given
		const chosen = shape.options[option]
		if (chosen.kind === "nothing") return emptyValue(shape, given)
		// What is wrong within has been noted there.
		return valueOf(chosen, inner) ?? null
	},

	group(shape, {fields}) {
		const values = fields.map(([name, field]) => [name, valueOf(fieldOf(shape, name).shape, field)])
		return shape.prefixItems ? values.map(([, value]) => value) : Object.fromEntries(values)
	},

	list(shape, {items, given}) {
		const wasLeftOut = given === null || (given === undefined && !shape.isRequired)
		if (!items.length && wasLeftOut) return given
		const values = items.map(item => valueOf(itemShape(shape), item))
		if (!shape.isMap) return values
		const map = Object.fromEntries(values)
		if (Object.keys(map).length < values.length) throw new RangeError("Use each name only once.")
		return map
	},
}

function single(shape, {id, typed, given}) {
	// A date that is half filled in has no value, and isn't empty either.
	if (document.getElementById(id)?.validity?.badInput) throw new RangeError("Fill in all of this.")
	if (typed === undefined) return given ?? emptyValue(shape, given)
	return typed === "" ? emptyValue(shape, given) : readTyped(shape, typed, given)
}

function emptyValue({kind, isNullable, isRequired}, given) {
	if (isNullable) return given === undefined && !isRequired ? undefined : null
	if (kind === "choices") return isRequired ? [] : undefined
	return kind === "text" && typeof given === "string" ? "" : undefined
}

function childrenOf(entry) {
	if (entry.inner) return [entry.inner]
	return entry.items ?? entry.fields?.map(([, field]) => field) ?? []
}

export const hasProblem = entry => Boolean(entry.problem) || childrenOf(entry).some(hasProblem)

/** The deepest entry on a dotted path. Pydantic adds steps of its own, which are passed over. */
export function entryAt(entry, path) {
	if (entry.inner) return path ? entryAt(entry.inner, path) : entry.inner
	if (!path) return entry
	const byName = (item, at) => {
		const [key, value] = entry.isMap ? childrenOf(item) : []
		return key ? [key.typed ?? key.given, value] : [at, item]
	}
	for (const [name, child] of entry.fields ?? entry.items?.map(byName) ?? []) {
		if (`${path}.`.startsWith(`${name}.`)) return entryAt(child, path.slice(`${name}.`.length))
	}
	const rest = path.split(".").slice(1).join(".")
	return entryAt(entry, rest)
}
