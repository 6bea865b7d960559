// The page's copy of one thread. All that is in it, the server has said: in its history, in a
// stream, or by taking a message. Every write ends in a fresh read. It draws nothing.

import {call, isRefusal, pause, request} from "../base/api.js"
import {draftOf} from "../base/drafts.js"
import {Freshness} from "../base/remote.js"
import {pathOf} from "../base/site.js"
import {redraw, redrawLightly} from "../base/view.js"
import {prepare} from "../ui/markdown.js"
import {answerTexts, approvalsOf, posted, wordsOf} from "./messages.js"
import {addChunk, bursts} from "./stream.js"

/** A gateway that buffers says nothing until the turn has ended. The history can say sooner. */
const LOOK_ASIDE_MS = 2000
const STOP_TRIES = 15
const MISSING = {status: "missing", messages: []}

/** Sends `read` after each look at the history, and `changed` when this page has changed it. */
export class Thread extends EventTarget {
	messages = []
	removedCalls = []
	/** Why the last turn failed. */
	error = null
	/** Why the page can't find out how things stand. */
	trouble = null
	/** A message is on its way or has been taken, and what it did to earlier calls isn't known. */
	isBehind = false
	#status
	#isFollowed = false
	#freshness = new Freshness()
	/** The one request that carries the reply, and that reply. */
	#connection = null
	#live = null
	/** That request, until it has been answered, if it is a write. */
	#write = null
	#quickEnds = 0
	#isAskingToStop = false

	constructor(id, isNew) {
		super()
		this.id = id
		this.path = pathOf("chat", id)
		this.#status = isNew ? "missing" : "loading"
		/** The prompts whose turns the server said it had stopped, which its history doesn't. */
		this.stopped = draftOf(`stopped ${id}`, [])
	}

	/** The server's, or `loading`, or `missing`. */
	get status() {
		return this.#connection ? "running" : this.#status
	}

	/** False from the end of a stream, a moment before the history has confirmed it. */
	get isWorking() {
		return Boolean(this.#connection)
	}

	get isStopping() {
		const isAgreed = this.status === "running" && this.stopped.includes(this.#lastPrompt?.id)
		return this.#isAskingToStop || (isAgreed && !this.#write)
	}

	/** Whether it can change with no word to this page. */
	get isUnsettled() {
		if (this.#connection) return Boolean(this.#write)
		return Boolean(this.trouble) || ["loading", "waiting", "running"].includes(this.#status)
	}

	get #lastPrompt() {
		return this.messages.findLast(message => message.role === "user")
	}

	find(id) {
		return this.messages.find(message => message.id === id)
	}

	/** Streams are held open only for the thread that is shown. A write is never abandoned. */
	follow(signal) {
		this.#isFollowed = true
		signal.addEventListener("abort", () => {
			this.#isFollowed = false
			if (!this.#write) this.#connection?.abort()
		})
	}

	/** Reads the history, and then rejoins or carries on a turn that isn't over. It never throws. */
	async sync(streamError) {
		const isFresh = this.#freshness.ask()
		try {
			const history = await call(this.path).catch(missingIf404)
			if (this.#status === "loading") await prepare(answerTexts(history.messages))
			if (isFresh()) this.#adopt(history, streamError)
		} catch (error) {
			if (isFresh()) this.trouble = error
		}
		redraw()
	}

	/** A new message or, under an earlier one's id, an edit. Resolves once it has been taken. */
	async send(prompt, options) {
		const known = new Set(this.messages.map(({id}) => id))
		const hasLanded = () => {
			const at = this.messages.findIndex(({id}) => id === prompt.id)
			const [found, reply] = at < 0 ? [] : this.messages.slice(at)
			return reply && !known.has(reply.id) && wordsOf(found) === wordsOf(prompt)
		}
		this.isBehind = true
		const taken = await this.#post(posted(prompt), options, hasLanded)
		if (this.stopped.at(-1) === prompt.id && !this.#isAskingToStop) this.stopped.pop()
		if (!taken) return
		const at = this.messages.findIndex(({id}) => id === prompt.id)
		const earlier = at < 0 ? this.messages : this.messages.slice(0, at)
		const isSettled = ({status, outcome}) => outcome && status !== "pending"
		this.isBehind = at >= 0 || !earlier.flatMap(approvalsOf).every(isSettled)
		this.messages = [...earlier, {created_at: new Date().toISOString(), ...prompt}]
		this.#take(taken)
		if (this.isBehind) this.sync()
	}

	/** Goes on with the last turn, perhaps with a `decision`. Resolves when that stream has ended. */
	async goOn(decision) {
		const last = this.messages.at(-1)
		const isDecided = ({id, status}) => id === decision?.id && status !== "pending"
		const hasLanded = () => approvalsOf(this.find(last.id)).some(isDecided)
		const taken = await this.#post(posted(last, decision), {}, hasLanded)
		if (taken) await this.#take(taken, structuredClone(last))
	}

	/** A Stop that overtakes a message finds nothing to stop, so it is repeated until that lands. */
	async stop() {
		this.#isAskingToStop = true
		try {
			for (let tries = 1; ; tries++) {
				const write = this.#write
				const {status} = await call(`${this.path}/stop`, {method: "POST"}).catch(missingIf404)
				if (status === "running" || !write) break
				if (tries === STOP_TRIES) this.#connection?.abort()
				await Promise.race([write.catch(() => {}), pause(1000)])
			}
			await this.sync()
			this.#markStopped()
			this.#tell("changed")
		} finally {
			this.#isAskingToStop = false
		}
	}

	#adopt({status, messages, partial, error, removed_calls}, streamError) {
		const all = partial ? [...messages, partial] : messages
		const live = this.#live
		this.messages = live ? [...all.filter(({id}) => id !== live.id), live] : all
		this.removedCalls = removed_calls ?? []
		this.#status = status
		this.error = streamError ?? (status !== "running" && !this.#connection ? error : null)
		this.trouble = null
		this.isBehind &&= Boolean(this.#write)
		this.#tell("read")
		const isOwed = ["running", "unfinished"].includes(status) && !this.error
		if (isOwed && this.#isFollowed && !this.#connection) this.#rejoin()
	}

	#connect() {
		this.#connection?.abort()
		this.#live = null
		this.#connection = new AbortController()
		redraw()
		return this.#connection
	}

	/** False if another has taken its place. */
	#disconnect(connection) {
		if (this.#connection !== connection) return false
		this.#connection = this.#live = null
		this.#freshness.outdate()
		redraw()
		return true
	}

	#open(message, options, {signal}) {
		return request("chat", {body: {id: this.id, message, ...options}, signal})
	}

	/**
	 * Resolves to the response and its connection, or to null if the response went missing and the
	 * history shows that it `hasLanded()`. Before it rejects, too, the history has been read.
	 */
	async #post(pendingMessage, options, hasLanded) {
		const connection = this.#connect()
		const timer = setTimeout(() => this.sync(), LOOK_ASIDE_MS)
		const stopWaitingIfOver = () => this.#status !== "running" && hasLanded() && connection.abort()
		this.addEventListener("read", stopWaitingIfOver)
		this.error = null
		this.#write = pendingMessage.then(message => this.#open(message, options, connection))
		try {
			const response = await this.#write.finally(() => {
				clearTimeout(timer)
				this.removeEventListener("read", stopWaitingIfOver)
				this.#write = null
			})
			this.#freshness.outdate()
			return {response, connection}
		} catch (error) {
			this.#disconnect(connection)
			await this.sync()
			if (isRefusal(error) || !hasLanded()) throw error
			this.#tell("changed")
			return null
		}
	}

	async #take({response, connection}, known) {
		this.#tell("changed")
		if (!this.#isFollowed) connection.abort()
		await this.#read(response, connection, known)
		this.#tell("changed")
	}

	async #rejoin() {
		const connection = this.#connect()
		const last = this.messages.at(-1)
		const isOwed = this.#status === "unfinished"
		// Requests that keep ending at once are spread out.
		if (this.#quickEnds > 2) await pause(Math.min(30 * 2 ** this.#quickEnds, 15_000))
		try {
			const response = await (isOwed
				? this.#open(await posted(last), {}, connection)
				: request(`${this.path}/stream`, {signal: connection.signal}))
			await this.#read(response, connection, isOwed && structuredClone(last))
		} catch (error) {
			if (this.#disconnect(connection) && !connection.signal.aborted) this.trouble = error
		}
	}

	/** A stream leaves out the reply that was `known`. Any other, it tells from the beginning. */
	async #read(response, connection, known) {
		const began = Date.now()
		let reply, error
		for await (const chunks of bursts(response)) {
			if (this.#connection !== connection) return
			for (const chunk of chunks) {
				const id = chunk.messageId
				reply ??= known?.id === id ? known : {id, role: "assistant", parts: [], metadata: {}}
				if (chunk.type === "error") error = {message: chunk.errorText}
				if (chunk.type === "abort") this.#markStopped()
				addChunk(reply, chunk)
			}
			if (reply) this.#showLive(reply)
		}
		if (!this.#disconnect(connection)) return
		this.#quickEnds = Date.now() - began > 1000 ? 0 : this.#quickEnds + 1
		this.#status = "running"
		if (this.#isFollowed) await this.sync(error)
		if (!this.#connection) this.#quickEnds = 0
	}

	#showLive(reply) {
		const shown = this.find(reply.id)
		if (shown === reply) return redrawLightly()
		// A stream that starts over takes the place of what is shown once it has caught up.
		if (shown && shown.parts.length > reply.parts.length) return
		this.messages = [...this.messages.filter(message => message !== shown), reply]
		this.#live = reply
		redraw()
	}

	#markStopped() {
		const id = this.#lastPrompt?.id
		if (id && !this.stopped.includes(id)) this.stopped.push(id)
	}

	#tell(type) {
		this.dispatchEvent(new Event(type))
	}
}

function missingIf404(error) {
	if (error.status !== 404) throw error
	return MISSING
}
