// Requests to the app. Each failure becomes an error whose message is a sentence for the person.

import {parse, stringify} from "./json.js"
import {ROOT} from "./site.js"
import {storage} from "./storage.js"

const READ_TIMEOUT_MS = 30_000
const UNREACHABLE = "Can’t reach the server. Check your connection, then try again."
const SIGNED_OUT = "Your sign-in had ended, so this didn’t go through."

/** Sends `signed-out` when the server no longer knows the person. */
export const apiEvents = new EventTarget()

let token = storage.get("token")

export const hasToken = () => Boolean(token)

/** An access token, for where there is no cookie. If it `isKept`, it lasts as long as the tab. */
export function setToken(value, isKept) {
	token = value
	if (value && isKept) storage.set("token", value)
	else storage.remove("token")
}

export const pause = ms => new Promise(resolve => setTimeout(resolve, ms))

/** After a 4xx nothing has changed. After any other failure, the request may have been taken. */
export const isRefusal = error => error.status >= 400 && error.status < 500

export async function request(path, {body, method = body ? "POST" : "GET", signal} = {}) {
	const headers = {}
	if (body) headers["content-type"] = "application/json"
	if (token) headers.authorization = `Bearer ${token}`
	// Through its cache, a browser makes a read wait for an earlier one of the same address.
	const options = {method, headers, signal, cache: "no-store", body: stringify(body)}
	const response = await fetch(`${ROOT}api/${path}`, options).catch(unreachable)
	if (response.ok) return response
	const {status} = response
	const said = (await response.json().catch(() => null))?.error
	let message = said?.message ?? `The server couldn’t answer (${status}). Try again in a moment.`
	if (status === 401 && path !== "session") {
		message = SIGNED_OUT
		apiEvents.dispatchEvent(new Event("signed-out"))
	}
	throw Object.assign(new Error(message), {status, code: said?.code, fields: said?.fields})
}

/** A request whose answer is JSON. A write may take as long as its turn, and a read may not. */
export async function call(path, options) {
	const patience = new AbortController()
	const timer = options ? null : setTimeout(() => patience.abort(), READ_TIMEOUT_MS)
	const asking = request(path, {signal: patience.signal, ...options})
	const response = await asking.finally(() => clearTimeout(timer))
	return response.text().then(parse).catch(unreachable)
}

function unreachable() {
	throw new Error(UNREACHABLE)
}
