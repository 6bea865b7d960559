// Between values and what people type for them. What can't be read throws a RangeError, in words.

const LENGTH = /(\d+(?:\.\d+|,\d\d?)?)\s*([a-z]+)(?:\s|,(?!\d)|and)*/gy
const UNITS = [
	[/^(ms|milliseconds?)$/, 0.001],
	[/^(s|secs?|seconds?)$/, 1],
	[/^(m|mins?|minutes?)$/, 60],
	[/^(h|hrs?|hours?)$/, 3600],
	[/^(d|days?)$/, 86_400],
	[/^(w|weeks?)$/, 604_800],
]
/** Thousands and their separator, and then any fraction after another mark. */
const GROUPED = /^(-?[1-9]\d{0,2}([,. '’])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?$/
const AMBIGUOUS = /^-?\d+[.,]\d{3}$/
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

/** "1,250.50" and "1 250" are read. "1,250" is refused: it means other amounts in other places. */
function digitsOf(typed) {
	const text = typed.normalize("NFKC").trim().replace(/^\+/, "").replace("−", "-")
	const [, thousands, , fraction] = (!AMBIGUOUS.test(text) && text.match(GROUPED)) || []
	if (thousands) return thousands.replace(/[^-\d]/g, "") + (fraction ? `.${fraction}` : "")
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

/** Such as "90 minutes" or "1h 30m". */
function durationOf(text) {
	if (/^-?P/i.test(text)) return text.toUpperCase()
	const lengths = [...text.toLowerCase().matchAll(LENGTH)]
	const secondsOf = ([, count, unit]) =>
		count.replace(",", ".") * UNITS.find(([name]) => name.test(unit))?.[1]
	const seconds = lengths.reduce((sum, each) => sum + secondsOf(each), 0)
	const isAllRead = text && lengths.map(([whole]) => whole).join("").length === text.length
	if (isAllRead && seconds >= 0) return `PT${Number(seconds.toFixed(6))}S`
	throw new RangeError("Enter a length of time, such as 90 minutes or 2 days.")
}

const withSeconds = time => (/\d\d:\d\d:\d\d/.test(time) ? time : `${time}:00`)

function offsetAt(localTime) {
	const minutes = -new Date(localTime).getTimezoneOffset()
	const clock = new Date(Math.abs(minutes) * 60_000).toISOString().slice(11, 16)
	return (minutes < 0 ? "-" : "+") + clock
}
