// The person at the foot of the sidebar: signing out, and being someone else under `sayso dev`.

import {hasToken} from "../base/api.js"
import {h} from "../base/view.js"
import {bound, iconButton, problem} from "../ui/controls.js"
import {showDialog} from "../ui/dialog.js"
import {who} from "../ui/values.js"
import {becomeLocalPerson, session, signOut} from "./session.js"

const LOCAL_PEOPLE = [
	{name: "you", roles: "*"},
	{name: "maria", roles: "finance"},
	{name: "sam", roles: "finance"},
	{name: "rita", roles: "reviewer"},
	{name: "gus", roles: "guest"},
]

const roleName = role => (role === "*" ? "every role" : role)

export function personRow() {
	const {person, ways} = session
	const leave = () =>
		signOut().catch(error => showDialog("You are still signed in", () => problem(error.message)))
	const roles = person.roles.map(roleName).join(", ")
	// The page can end only a sign-in that it began.
	const control = ways.local
		? iconButton("swap", "Switch person", switchPerson)
		: (person.source === "key" || hasToken()) && iconButton("leave", "Sign out", leave)
	return h(
		".person",
		h("span.avatar", {"aria-hidden": "true"}, [...person.id][0]),
		h("div", who(person.id), h("p.hint", [roles, person.tenant].filter(Boolean).join(" · "))),
		control,
	)
}

export function switchPerson() {
	const typed = {name: "", roles: ""}
	let failure = null
	showDialog("Switch person", close => {
		const become = ({name, roles}) =>
			becomeLocalPerson(name, roles).then(close, error => (failure = error))
		const choice = person =>
			h(
				"button.suggestion",
				{type: "button", onclick: () => become(person)},
				h("b", person.name),
				" ",
				h("span.hint", roleName(person.roles)),
			)
		const field = (label, name, props) =>
			h("label.field", label, h("input", {...props, ...bound(typed, name)}))
		const onsubmit = event => {
			event.preventDefault()
			return become(typed)
		}
		return [
			h("p", "Try rules that need other people. This works only under sayso dev."),
			h(".chips", LOCAL_PEOPLE.map(choice)),
			h(
				"form.stack",
				{onsubmit},
				h(
					".pair",
					field("Name", "name", {required: true, maxlength: 80}),
					field("Roles", "roles", {placeholder: "finance, reviewer"}),
				),
				failure && problem(failure.message),
				h("button.primary", "Switch"),
			),
		]
	})
}
