// The page's copies of what the server knows. A copy only ever moves forward.

import {call} from "./api.js"
import {withQuery} from "./site.js"
import {redraw} from "./view.js"

const LARGEST_PAGE = 100

/** Answers can overtake each other. This tells whether one is newer than all that were used. */
export class Freshness {
	#asked = 0
	#used = 0

	/** Call it before asking. What it returns says, once, whether to use the answer. */
	ask() {
		const number = ++this.#asked
		return () => {
			const isFresh = number > this.#used
			if (isFresh) this.#used = number
			return isFresh
		}
	}

	/** Something has changed, so the answers that are on their way are out of date. */
	outdate() {
		this.#used = ++this.#asked
	}
}

/** `data` is the last answer, and `problem` is why the last attempt failed, if it did. */
export class Remote {
	data = null
	problem = null
	#freshness = new Freshness()
	#read

	constructor(read) {
		this.#read = read
	}

	async load(read = this.#read) {
		const isFresh = this.#freshness.ask()
		try {
			const data = await read()
			if (isFresh()) Object.assign(this, {data, problem: null})
		} catch (problem) {
			if (isFresh()) this.problem = problem
		}
		redraw()
	}

	/** For news that came another way. */
	set(data) {
		this.#freshness.outdate()
		Object.assign(this, {data, problem: null})
		redraw()
	}
}

/** A list that the server gives in pages. Loading it again keeps it as long as it had grown. */
export class Listing extends Remote {
	#path
	#field
	#step
	#wanted

	/** `field` is where a page has its items, and `step` is how many to get at a time. */
	constructor(path, field, step) {
		super(() => this.#extend({items: [], next: ""}))
		this.#path = path
		this.#field = field
		this.#step = this.#wanted = step
	}

	get items() {
		return this.data?.items ?? []
	}

	get hasMore() {
		return Boolean(this.data?.next)
	}

	/** Goes on until it has `wanted` items, or all. */
	async more(wanted = this.items.length + this.#step) {
		if (!this.hasMore || wanted <= this.items.length) return
		this.#wanted = wanted
		await this.load(() => this.#extend(this.data))
	}

	/** Resolves to the last page, with the `items` of all. */
	async #extend(page) {
		const found = new Map(page.items.map((item, at) => [item.id ?? at, item]))
		while (page.next !== null && found.size < this.#wanted) {
			const limit = Math.min(this.#wanted - found.size, LARGEST_PAGE)
			page = await call(withQuery(this.#path, {limit, cursor: page.next}))
			for (const item of page[this.#field]) found.set(item.id ?? found.size, item)
		}
		return {...page, items: [...found.values()]}
	}
}
