// JSON in which integers past 2^53 are BigInts, so that what is shown and sent is exact.

export const newId = () =>
	crypto.getRandomValues(new BigUint64Array(2)).reduce((id, n) => id + n.toString(36), "")

// No text from outside can hold this, so none can pass for a number.
const MARK = newId()
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, "g")
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g

export function parse(text) {
	if (!/\d{16}/.test(text)) return JSON.parse(text)
	const mark = token => (/^-?\d{16,}$/.test(token) ? `"${MARK}${token}"` : token)
	const isMarked = value => typeof value === "string" && value.startsWith(MARK)
	return JSON.parse(text.replace(TOKEN, mark), (_, value) =>
		isMarked(value) ? BigInt(value.slice(MARK.length)) : value,
	)
}

export function stringify(data, replace = value => value) {
	const mark = (_, value) => (typeof value === "bigint" ? MARK + value : replace(value))
	return JSON.stringify(data, mark)?.replace(MARKED, "$1")
}
