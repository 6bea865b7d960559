// Times, counts and names in a person's words, and finding what they type.

const DAY_MS = 86_400_000
const CLOCK = {month: "short", day: "numeric", hour: "numeric", minute: "2-digit"}
const THIS_YEAR = new Intl.DateTimeFormat([], CLOCK)
const OTHER_YEAR = new Intl.DateTimeFormat([], {...CLOCK, year: "numeric"})
const DAY = new Intl.DateTimeFormat([], {weekday: "short", month: "short", day: "numeric"})
const MONTH = new Intl.DateTimeFormat([], {month: "long", year: "numeric"})
const UNITS = Object.entries({day: 86_400, hour: 3600, minute: 60})
const LIST = new Intl.ListFormat("en")

/** Never "5 minutes ago", which a page left open would make untrue. */
export function moment(iso) {
	const date = new Date(iso)
	return (date.getFullYear() === new Date().getFullYear() ? THIS_YEAR : OTHER_YEAR).format(date)
}

/** A heading for a list in order of time: the day for the last month, and then the month. */
export function period(iso) {
	const midnight = date => date.setHours(0, 0, 0, 0)
	const days = Math.round((midnight(new Date()) - midnight(new Date(iso))) / DAY_MS)
	if (days < 2) return days < 1 ? "Today" : "Yesterday"
	return (days < 30 ? DAY : MONTH).format(new Date(iso))
}

export const counted = (count, noun) =>
	`${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`

/** In the largest unit that says it exactly. */
export function duration(seconds) {
	const [unit, size] = UNITS.find(([, each]) => seconds % each === 0) ?? ["second", 1]
	return counted(seconds / size, unit)
}

export const listed = names => LIST.format(names)

/** `order_id` and `orderId` become "Order id". */
export function readable(name) {
	const spaced = name
		.replace(/(?<=[a-z])[A-Z](?=[a-z])/g, capital => ` ${capital.toLowerCase()}`)
		.replaceAll("_", " ")
		.trim()
	return spaced.charAt(0).toUpperCase() + spaced.slice(1)
}

const simplified = text =>
	text
		.normalize("NFKD")
		.replace(/\p{M}|(?<=\d),(?=\d{3})/gu, "")
		.toLowerCase()

/** Those items whose text has every word of `query`, whatever their case, accents and order. */
export function matching(items, query, textOf) {
	const words = simplified(query).match(/\S+/g)
	if (!words) return items
	return items.filter(item => {
		const text = simplified(textOf(item))
		return words.every(word => text.includes(word))
	})
}
