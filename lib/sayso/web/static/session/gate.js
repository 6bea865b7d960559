// The screens before the app: starting, not set up, and signing in.

import {NAME} from "../base/site.js"
import {h} from "../base/view.js"
import {watch} from "../base/watching.js"
import {setTitle} from "../ui/bar.js"
import {bound, button, focusSoon, notice, problem, working} from "../ui/controls.js"
import {logo} from "../ui/icons.js"
import {askHostForToken} from "./embedding.js"
import {checkSession, session, signInWithKey, signInWithToken} from "./session.js"

const KEY_ENDED =
	"Your sign-in has ended. Sign in again to go on; what you typed is kept. " +
	"If your key is refused, it was changed or removed: ask for a new one."
const ENDED = "Your sign-in has expired. Sign in again to go on; what you typed is kept."
const KEY_REMOVED =
	"That key isn’t one of this app’s. If it is the one that you used before, it has been removed."

export class Gate {
	constructor(_, signal) {
		watch({look: checkSession, isWaiting: () => !session.ways, every: 1000, signal})
	}

	view() {
		if (session.ways) return h(SignIn)
		if (!session.problem) return h("main.gate", h("h1.unseen", NAME), working("Loading…"))
		const {code, message} = session.problem
		return panel(
			code === "not_configured" ? "Almost there" : `${NAME} can’t start`,
			h("p.lead", message),
			button("Try again", checkSession, {kind: "primary"}),
		)
	}
}

function panel(title, ...content) {
	const created = () => focusSoon("input, button")
	return h(
		"main.gate",
		{key: title, created, drawn: () => setTitle(title)},
		h(".stack", logo(), h("h1", title), content),
	)
}

class SignIn {
	secret = ""
	#failure = null

	constructor() {
		askHostForToken()
	}

	view() {
		const {ways, lapsed} = session
		const lead = text =>
			lapsed ? notice(lapsed.source === "key" ? KEY_ENDED : ENDED) : h("p.lead", text)
		const trouble = session.problem && problem(session.problem.message)
		if (ways.key) {
			const form = this.#form(ways.token ? "Key or access token" : "Key", signInWithKey)
			return panel("Sign in", lead(`Enter your key for ${NAME}.`), trouble, form)
		}
		return panel(
			"Sign in",
			lead(`${NAME} uses your site’s own sign-in. Sign in there, then come back to this page.`),
			trouble,
			button("I have signed in", () => this.#lookAgain(), {kind: "primary"}),
			h(
				"details",
				h("summary", "Use an access token instead"),
				this.#form("Access token", signInWithToken),
			),
		)
	}

	async #lookAgain() {
		askHostForToken()
		await checkSession()
		if (!session.person) session.problem ??= new Error("You aren’t signed in there yet.")
	}

	#form(label, signIn) {
		const onsubmit = async event => {
			event.preventDefault()
			this.#failure = null
			await signIn(this.secret).catch(error => {
				const hadKey = error.status === 401 && session.lapsed?.source === "key"
				this.#failure = hadKey ? KEY_REMOVED : error.message
			})
		}
		const secret = {type: "password", required: true, autocomplete: "current-password"}
		return h(
			"form.stack",
			{onsubmit},
			h("label.field", label, h("input", {...secret, ...bound(this, "secret")})),
			this.#failure && problem(this.#failure),
			h("button.primary", "Sign in"),
		)
	}
}
