// A reply's parts carry a huge integer as a string, and may cut what is long. An approval's own
// route doesn't, so nobody decides on such arguments until they have come from there.

import {call} from "../base/api.js"
import {stringify} from "../base/json.js"
import {Remote} from "../base/remote.js"
import {pathOf} from "../base/site.js"

const MAY_BE_INEXACT = /"-?\d{16,}"|^\{"truncated":true/

/** By an approval's id, under which its arguments never change. Null where none is needed. */
const readings = new Map()

/** Adds `reading`, a `Remote`, for as long as the exact arguments are awaited. */
export function withExactInput(approval) {
	const {id, input} = approval
	if (!input) return approval
	if (!readings.has(id)) {
		const read = async () => (await call(pathOf("approvals", id))).input
		readings.set(id, MAY_BE_INEXACT.test(stringify(input)) ? new Remote(read) : null)
		readings.get(id)?.load()
	}
	const reading = readings.get(id)
	if (!reading) return approval
	return reading.data ? {...approval, input: reading.data} : {...approval, reading}
}
