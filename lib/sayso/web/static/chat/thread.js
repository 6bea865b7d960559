// The page's copy of one thread. All that is in it, the server has said: in its history, in a
// stream, or by taking a message. Every write ends in a fresh read. It draws nothing.

import {hasStarted} from "../approvals/calls.js"
import {call, isRefusal, pause, request} from "../base/api.js"
import {Freshness} from "../base/remote.js"
import {pathOf, withQuery} from "../base/site.js"
import {redraw, redrawLightly} from "../base/view.js"
import {prepare} from "../ui/markdown.js"
import {readAgain, withEarlierPage} from "./history.js"
import {answerTexts, approvalsOf, isSettled, posted, wordsOf} from "./messages.js"
import {addChunk, bursts} from "./stream.js"

/** A gateway that buffers says nothing until the turn has ended. The history can say sooner. */
const LOOK_ASIDE_MS = 2000
const STOP_TRIES = 15
const MISSING = {
	status: "missing",
	messages: [],
	next: null,
	waits: [],
	grants: [],
	removed_calls: [],
}

/** Sends `read` after each look at the history, and `changed` when this page has changed it. */
export class Thread extends EventTarget {
	messages = []
	/** The cursor of the page before the first of `messages`, if there is one. */
	next = null
	waits = []
	grants = []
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
	#hasAgreedToStop = false
	/** At the last look it was running, with no reply under way. */
	#hadNoReply = false

	constructor(id, isNew) {
		super()
		this.id = id
		this.path = pathOf("chat", id)
		this.#status = isNew ? "missing" : "loading"
	}

	/** The server's, or `loading`, or `missing`. */
	get status() {
		return this.#connection ? "running" : this.#status
	}

	/** False from the end of a stream, a moment before the history has confirmed it. */
	get isWorking() {
		return Boolean(this.#connection) && !this.isForEarlier
	}

	/** It runs only for the calls of earlier replies. The server takes a new message after them. */
	get isForEarlier() {
		return this.status === "running" && this.#hadNoReply && !this.#write && !this.#live
	}

	get isStopping() {
		return this.#isAskingToStop || this.#hasAgreedToStop
	}

	/** Whether it can change with no word to this page. */
	get isUnsettled() {
		if (this.#connection) return Boolean(this.#write)
		return Boolean(this.trouble) || ["loading", "waiting", "running"].includes(this.#status)
	}

	/** Whether an earlier reply still waits, or a job is under way. */
	get hasBackgroundWaits() {
		return this.waits.some(wait => wait.message_id !== this.messages.at(-1)?.id || hasStarted(wait))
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
			const history = await readAgain(this.path, this).catch(missingIf404)
			if (this.#status === "loading") await prepare(answerTexts(history.messages))
			if (isFresh()) this.#adopt(history, streamError)
		} catch (error) {
			if (isFresh()) this.trouble = error
		}
		redraw()
	}

	async loadEarlier() {
		const {next} = this
		const page = await withEarlierPage(this.path, {messages: [], next})
		await prepare(answerTexts(page.messages))
		if (this.next !== next) return
		this.messages = [...page.messages, ...this.messages]
		this.next = page.next
	}

	/** Deletes one of its waits or grants. Before it rejects, too, the history has been read. */
	async remove(path) {
		await call(path, {method: "DELETE"}).finally(() => this.sync())
		this.#tell("changed")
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
		if (!taken) return
		const at = this.messages.findIndex(({id}) => id === prompt.id)
		const earlier = at < 0 ? this.messages : this.messages.slice(0, at)
		this.isBehind = at >= 0 || this.waits.length > 0 || !earlier.every(isSettled)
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
		// A Stop that finds nothing running withdraws every wait, which isn't meant by this one.
		const only = this.status !== "waiting" && this.waits.length > 0 && "running"
		const path = withQuery(`${this.path}/stop`, {only})
		this.#isAskingToStop = true
		try {
			for (let tries = 1; ; tries++) {
				const write = this.#write
				const {status} = await call(path, {method: "POST"}).catch(missingIf404)
				if (status === "running" || !write) break
				if (tries === STOP_TRIES) this.#connection?.abort()
				await Promise.race([write.catch(() => {}), pause(1000)])
			}
			await this.sync()
			this.#tell("changed")
		} finally {
			this.#isAskingToStop = false
		}
	}

	#adopt(history, streamError) {
		const {status, messages, partial, error, next, waits, grants} = history
		const all = partial ? [...messages, partial] : messages
		const live = this.#live
		this.messages = live ? [...all.filter(({id}) => id !== live.id), live] : all
		Object.assign(this, {next, waits, grants, removedCalls: history.removed_calls})
		this.#hasAgreedToStop = status === "running" && history.stopping
		this.#hadNoReply = status === "running" && !partial && all.at(-1)?.role === "assistant"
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
				this.#hadNoReply = false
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
		if (this.#quickEnds > 2) await pause(Math.min(30 * 2 ** this.#quickEnds, 5000))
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

	#tell(type) {
		this.dispatchEvent(new Event(type))
	}
}

function missingIf404(error) {
	if (error.status !== 404) throw error
	return MISSING
}
