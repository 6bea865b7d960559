// A form for a JSON schema. It reads what is entered faithfully, and the server has the last word.

import {h} from "../base/view.js"
import {focusSoon, problem} from "../ui/controls.js"
import {entryAt, entryFor, hasProblem, valueOf} from "./entries.js"
import {field, group} from "./fields.js"
import {shapeOf} from "./shapes.js"

/** What validators say that only a programmer could use. */
const JARGON = /match pattern|does not match|valid under|given schemas|is not of type|is not a '/i

export class Form {
	/** A form's state: plain data, which can be kept as a draft. */
	static begin(schema, values, problems = {}) {
		const state = {schema, entry: entryFor(shapeOf(schema, schema), values)}
		place(state.entry, problems)
		return state
	}

	constructor(state) {
		this.state = state
		this.shape = shapeOf(state.schema, state.schema)
	}

	view() {
		const {entry} = this.state
		if (this.shape.kind !== "group") return h(".fields", field("Answer", this.shape, entry))
		return h(
			".stack",
			{id: entry.id, oninput: () => (entry.problem = null)},
			group(this.shape, entry),
			entry.problem && problem(entry.problem),
		)
	}

	/** The values. If any can't be read, it marks them and throws as a 422 would. */
	read() {
		const value = valueOf(this.shape, this.state.entry)
		if (hasProblem(this.state.entry)) throw Object.assign(new Error("Not sent"), {fields: {}})
		return value
	}

	/** Puts the server's reasons, by dotted path, beside their fields. */
	refuse(problems) {
		const {entry} = this.state
		place(entry, problems)
		focusSoon(`:is([id="${entry.id}"], [id="${entry.id}"] *)[data-invalid]`)
	}
}

function place(root, problems) {
	for (const [path, why] of Object.entries(problems)) entryAt(root, path).problem ??= plainly(why)
}

function plainly(why) {
	if (JARGON.test(why)) return "This isn’t in the form that is expected."
	const words = why
		.replace(/^(Value error|Assertion failed), /, "")
		.replace(/^(Input|String|List|Set|Value|Decimal input|Dictionary) should/, "This should")
		.replace(/ after validation/, "")
		.replace(/^Field required$/, "Fill this in")
	return words.charAt(0).toUpperCase() + words.slice(1) + (/[.!?]$/.test(words) ? "" : ".")
}
