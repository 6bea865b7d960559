// From a JSON schema to the kind of control that a value needs.
//
// A shape is a schema with its references followed, and with a `kind`:
//
//   text, number, decimal, choice, choices, nothing, and the formats of time: one control
//   group: named fields, or a tuple's numbered ones
//   list: any number of one shape. A map is a list of pairs
//   either: one of several `options`

import {readable} from "../base/words.js"

const TIMES = ["date", "time", "date-time", "duration"]
const TYPE_NAMES = {
	string: "Text",
	number: "A number",
	integer: "A whole number",
	boolean: "Yes or no",
	array: "A list",
	object: "Named values",
	null: "Nothing",
}
const ANYTHING = ["string", "number", "boolean", "array", "object", "null"].map(type => ({type}))
const NOTHING = {kind: "nothing", type: "null"}

export function shapeOf(given, root, isRequired = true) {
	const schema = {...followed(given, root), root, isRequired}
	const all = alternativesOf(schema)?.map(each => shapeOf(each, root)) ?? [plainShape(schema)]
	const options = all.filter(({kind}) => kind !== "nothing")
	const isNullable = options.length < all.length
	const single = options.length > 1 ? merged(options) : (options[0] ?? NOTHING)
	// A group that may be left out needs a way to say so.
	if (!single || (single.kind === "group" && (isNullable || !isRequired))) {
		const none = isNullable || !isRequired ? [NOTHING] : []
		return {...schema, kind: "either", isNullable, options: [...options, ...none]}
	}
	const {description = single.description} = schema
	return {...single, description, default: schema.default, isRequired, isNullable}
}

function followed(schema, root) {
	const steps = schema.$ref?.startsWith("#") && schema.$ref.split("/").slice(1)
	const target = steps ? steps.reduce((at, step) => at?.[step], root) : null
	return Object.assign(
		{},
		target,
		...(schema.allOf ?? []).map(each => followed(each, root)),
		schema,
	)
}

function alternativesOf({anyOf, oneOf, type, ...rest}) {
	if (anyOf || oneOf) return anyOf ?? oneOf
	if (Array.isArray(type)) return type.map(each => ({...rest, type: each}))
	return type || rest.properties || valuesOf(rest) ? null : ANYTHING
}

function valuesOf(schema) {
	if (schema.type === "boolean") return schema.enum ?? [true, false]
	return "const" in schema ? [schema.const] : schema.enum
}

function plainShape(schema) {
	const {type, format, items, root} = schema
	const shape = more => ({...schema, ...more})
	if (type === "null") return shape(NOTHING)
	if (valuesOf(schema)) return shape({kind: "choice", values: valuesOf(schema)})
	if (type === "string") return shape({kind: TIMES.includes(format) ? format : "text"})
	if (type === "number" || type === "integer") return shape({kind: "number"})
	if (schema.prefixItems || schema.properties) return shape({kind: "group"})
	if (type === "array") {
		const values = items && followed(items, root).enum
		return shape(values ? {kind: "choices", values} : {kind: "list"})
	}
	const pair = [
		{type: "string", title: "Name"},
		{title: "Value", ...schema.additionalProperties},
	]
	return shape({kind: "list", isMap: true, items: {type: "array", prefixItems: pair}})
}

/** Alternatives that one control can hold. Pydantic writes a Decimal as a number or a string. */
function merged(options) {
	const [first, second] = options
	if (options.every(({kind}) => kind === "choice")) {
		return {kind: "choice", values: options.flatMap(({values}) => values)}
	}
	const isDecimal = options.length === 2 && first.type === "number" && second.kind === "text"
	return isDecimal ? {...first, kind: "decimal"} : null
}

export const itemShape = list => shapeOf(list.items ?? {}, list.root)

/** A group's field: its shape, and what to call it. */
export function fieldOf(group, name) {
	const named = group.prefixItems ?? group.properties
	const schema = Object.hasOwn(named, name) ? named[name] : {}
	const isRequired = Boolean(group.prefixItems || group.required?.includes(name))
	// Pydantic makes "Order Id" of `order_id`, which says no more than the name.
	const isOwnTitle =
		schema.title && schema.title.toLowerCase() !== name.replaceAll("_", " ").toLowerCase()
	const fallback = group.prefixItems ? `Part ${Number(name) + 1}` : readable(name)
	return {
		label: isOwnTitle ? schema.title : fallback,
		shape: shapeOf(schema, group.root, isRequired),
	}
}

export function optionName({kind, title, type, properties}) {
	if (TIMES.includes(kind)) return `A ${kind.replace("-", " and ")}`
	return properties && title ? readable(title) : (TYPE_NAMES[type] ?? "A choice")
}

export function fits(shape, value) {
	const {kind, type} = shape
	if (kind === "either") return shape.options.some(option => fits(option, value))
	if (kind === "choice") return shape.values.includes(value)
	if (value === null || kind === "nothing") return value === null && kind === "nothing"
	if (type === "integer") return typeof value === "bigint" || Number.isInteger(value)
	if (type === "number") return ["number", "bigint"].includes(typeof value)
	if (typeof value !== "object") return type === "string" && typeof value === "string"
	if (Array.isArray(value) || type === "array") return Array.isArray(value) && type === "array"
	const fields = Object.entries(shape.properties ?? {})
	const isTagged = fields.every(
		([name, field]) => !("const" in field) || field.const === value[name],
	)
	return type !== "string" && isTagged && (shape.required ?? []).every(name => name in value)
}
