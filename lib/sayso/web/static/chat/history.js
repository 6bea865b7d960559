// A long conversation comes in pages, from its end. Those who show one hold `{messages, next}`.

import {call} from "../base/api.js"
import {Remote} from "../base/remote.js"
import {withQuery} from "../base/site.js"
import {afterDraw, h} from "../base/view.js"
import {button, problem} from "../ui/controls.js"
import {isSettled} from "./messages.js"

/** What `path` says now, as far back as was `held`. Pages that can't have changed aren't read. */
export async function readAgain(path, held) {
	let history = await call(path)
	while (history.next && held) {
		const at = held.messages.findIndex(({id}) => id === history.messages[0]?.id)
		if (at <= 0) break
		const messages = held.messages.slice(0, at)
		if (messages.every(isSettled)) return joined({messages, next: held.next}, history)
		history = await withEarlierPage(path, history)
	}
	return history
}

export const withEarlierPage = async (path, history) =>
	joined(await call(withQuery(path, {cursor: history.next})), history)

const joined = ({messages, next}, history) => ({
	...history,
	messages: [...messages, ...history.messages],
	next,
})

/** A conversation that is only read. */
export class Conversation extends Remote {
	#path

	constructor(path) {
		super(() => readAgain(path, this.data))
		this.#path = path
	}

	earlierButton() {
		const load = async () => this.set(await withEarlierPage(this.#path, this.data))
		return this.data.next && h(Earlier, {load})
	}
}

/** The button above a conversation that has more. `load()` adds a page, or rejects. */
export class Earlier {
	#failure = null

	view({load}) {
		const onclick = ({currentTarget}) => this.#load(load, currentTarget)
		return h(
			".stack.moment",
			h("div", button("Show earlier messages", onclick)),
			this.#failure && problem(this.#failure.message),
		)
	}

	/** What was first stays where it was, and takes the focus. */
	async #load(load, control) {
		const scroller = control.closest(".scroller")
		const first = scroller.querySelector(".prompt, .reply")
		const top = () => first.getBoundingClientRect().top
		this.#failure = null
		await load().catch(error => (this.#failure = error))
		const before = top()
		afterDraw(() => {
			if (this.#failure) return
			scroller.scrollTop += top() - before
			first.focus({preventScroll: true})
		})
	}
}
