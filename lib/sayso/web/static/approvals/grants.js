// Grants: leave to make more calls like an approved one, within its tool's bounds.

import {h} from "../base/view.js"
import {counted, duration, listed} from "../base/words.js"
import {button, time} from "../ui/controls.js"
import {exactly, toolName, visible} from "../ui/values.js"

export const isInForce = grant => grant.uses_left > 0 && Date.parse(grant.expires_at) > Date.now()

const mayDiffer = names =>
	names.length > 0 && [names.map((name, at) => [at > 0 && ", ", argument(name)]), " may differ. "]

const argument = name => h("b", toolName(name))

const sums = (totals, words) =>
	Object.entries(totals).map(([name, most]) => [argument(name), ` may ${words} ${most}. `])

/** The box that an approver ticks, with all that it would allow. `props` are the box's. */
export function optIn({remember: {uses, expires_in, vary, total}, count}, id, props) {
	return h(
		".opt-in",
		h("input", {id, type: "checkbox", "aria-describedby": `${id}-bounds`, ...props}),
		h("label", {for: id}, "Also allow more calls like this, without asking"),
		h(
			"p.hint",
			{id: `${id}-bounds`},
			`Up to ${counted(uses, "call")} in this chat, with this one, for ${duration(expires_in)}. `,
			mayDiffer(vary),
			sums(total, "add up to"),
			"All else must stay the same.",
			count > 1 && " Every approver must tick this.",
		),
	)
}

/** What is left of a grant. Without `revoke`, it is only for reading. */
export function grantItem(
	{id, tool, agents, input, vary, uses_left, left, by, expires_at},
	revoke,
) {
	return h(
		"li",
		{key: id},
		h(
			"div",
			h(
				"p",
				toolName(tool),
				agents.length > 0 && [", in the agent ", toolName(agents.at(-1)), ","],
				` may run ${counted(uses_left, "more time")} without asking, until `,
				time(expires_at),
			),
			h(
				"p.hint",
				mayDiffer(vary),
				sums(left, "add up to a further"),
				"Allowed by ",
				visible(listed(by)),
				Object.keys(input).length ? ", only with:" : ".",
			),
			Object.keys(input).length > 0 && exactly(input),
		),
		revoke && button("Revoke", revoke, {kind: "danger"}),
	)
}
