// Between values and what people type for them. What can't be read throws a RangeError, in words.

const DURATION = /^(\d+(?:[.,]\d+)?)\s*(s|m(?!o)|h|d|w)[a-z]*$/i
const DURATION_FORMS = {s: "PT#S", m: "PT#M", h: "PT#H", d: "P#D", w: "P#W"}
const BOUNDS = {
	minimum: [(number, bound) => number >= bound, "at least"],
	maximum: [(number, bound) => number <= bound, "at most"],
	exclusiveMinimum: [(number, bound) => number > bound, "greater than"],
	exclusiveMaximum: [(number, bound) => number < bound, "less than"],
}

const hasZone = time => /(Z|[+-]\d\d:?\d\d)$/i.test(time)

/** What a control shows for a value that hasn't been touched. */
export function textFor({kind, values}, given) {
	if (kind === "choice") return values.includes(given) ? String(values.indexOf(given)) : ""
	if (given == null) return ""
	if (kind === "time")
		return String(given)
			.slice(0, 8)
			.replace(/(?<=:\d\d):00$/, "")
	if (kind !== "date-time") return String(given)
	const date = new Date(given)
	const local = new Date(date - date.getTimezoneOffset() * 60_000).toJSON() ?? ""
	return local.slice(0, 19).replace(/:00$/, "")
}

export function readTyped(shape, typed, given) {
	switch (shape.kind) {
		case "choice":
			return shape.values[typed]
		case "number":
			return numberOf(shape, typed)
		case "decimal":
			return decimalOf(shape, typed, given)
		case "time":
			return withSeconds(typed) + (String(given).match(/Z$|[+-]\d\d:\d\d$/)?.[0] ?? "")
		case "date-time":
			return withSeconds(typed) + (given && !hasZone(given) ? "" : offsetAt(typed))
		case "duration":
			return durationOf(typed.trim())
		default:
			return shape.format ? typed.trim() : typed
	}
}

/** "1,250" is refused, since it means different amounts in different places. */
function digitsOf(typed) {
	const text = typed.normalize("NFKC").trim().replace(/^\+/, "").replace("−", "-")
	if (/^-?(\d+|\d+\.|\d*\.\d+|\d*,\d\d?)(e[+-]?\d+)?$/i.test(text)) return text.replace(",", ".")
	throw new RangeError("Enter a number without separators or units, such as 1250 or 12.5.")
}

function numberOf(shape, typed) {
	const digits = digitsOf(typed)
	const number = /^-?\d+$/.test(digits) ? BigInt(digits) : Number(digits)
	if (Math.abs(Number(number)) === Infinity) throw new RangeError("That number is too large.")
	if (shape.type === "integer" && Number(number) % 1) throw new RangeError("Enter a whole number.")
	for (const [name, [holds, words]] of Object.entries(BOUNDS)) {
		if (name in shape && !holds(number, shape[name])) {
			throw new RangeError(`Enter a number that is ${words} ${shape[name]}.`)
		}
	}
	return number
}

/** It goes as text, which loses no digit. Its schema allows words too, so the server judges those. */
function decimalOf(shape, typed, given) {
	if (/\p{L}/u.test(typed)) return typed
	const number = numberOf(shape, typed)
	return typeof given === "number" ? number : digitsOf(typed)
}

function durationOf(text) {
	if (/^-?P/i.test(text)) return text.toUpperCase()
	const [, count, unit] = text.match(DURATION) ?? []
	if (!count) throw new RangeError("Enter a length of time, such as 90 minutes or 2 days.")
	return DURATION_FORMS[unit.toLowerCase()].replace("#", count.replace(",", "."))
}

const withSeconds = time => (/\d\d:\d\d:\d\d/.test(time) ? time : `${time}:00`)

function offsetAt(localTime) {
	const minutes = -new Date(localTime).getTimezoneOffset()
	const clock = new Date(Math.abs(minutes) * 60_000).toISOString().slice(11, 16)
	return (minutes < 0 ? "-" : "+") + clock
}
