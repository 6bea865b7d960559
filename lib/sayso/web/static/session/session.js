// Who is signed in, and the ways in and out.

import {apiEvents, call, setToken} from "../base/api.js"
import {eraseDrafts, restoreDrafts} from "../base/drafts.js"
import {Freshness} from "../base/remote.js"
import {IS_FRAMED} from "../base/site.js"
import {redraw} from "../base/view.js"
import {onTabs, tellTabs} from "../base/watching.js"

export const session = {
	person: null,
	/** How one can sign in. Null until the server has said. */
	ways: null,
	suggestions: [],
	/** Why the server couldn't say. */
	problem: null,
	/** Who was signed in, if that ended without their asking. */
	lapsed: null,
}

const freshness = new Freshness()

const identity = ({source, tenant, id}) => JSON.stringify([source, tenant, id])

export const isMine = vote => vote.by === session.person.id

export async function checkSession() {
	const isFresh = freshness.ask()
	try {
		const answer = await call("session")
		if (isFresh()) adopt(answer)
	} catch (error) {
		if (isFresh()) session.problem = error
	}
	redraw()
}

function adopt(answer) {
	const [before, now] = [session.person ?? session.lapsed, answer.person]
	if (before && now && identity(before) !== identity(now)) {
		// A chat is its owner's alone. An approval may be the very reason to be someone else.
		return startOver(location.hash.startsWith("#/approvals") ? location.hash : "#/")
	}
	if (now && !before) restoreDrafts(identity(now))
	Object.assign(session, answer, {problem: null, lapsed: now ? null : before})
}

export async function signInWithKey(key) {
	setToken(null)
	try {
		await call("session", {body: {key}})
	} catch (error) {
		if (error.status === 401 && session.ways.token) return signInWithToken(key)
		throw error
	}
	if (await isSignedIn()) return
	// In another site's frame, the browser drops the cookie.
	if (IS_FRAMED) return signInWithToken(key)
	throw new Error("Allow cookies for this site, then try again.")
}

export async function signInWithToken(typed, isKept = true) {
	const token = typed.trim().replace(/^bearer\s+/i, "")
	setToken(/^[ -~]+$/.test(token) ? token : null, isKept)
	if (await isSignedIn()) return
	setToken(null)
	throw new Error("That wasn’t accepted. It may be incomplete, or expired.")
}

async function isSignedIn() {
	const answer = await call("session")
	if (!answer.person) return false
	freshness.outdate()
	adopt(answer)
	tellTabs("session")
	return true
}

/** Under `sayso dev` alone. */
export async function becomeLocalPerson(name, roles) {
	await call("session", {body: {name, roles}})
	// The reason to be someone else is to decide, or to see what a guest does.
	if (/\bguest\b/i.test(roles)) history.replaceState(null, "", "#/")
	else if (!location.hash.startsWith("#/approvals")) history.replaceState(null, "", "#/approvals")
	await isSignedIn()
}

export async function signOut() {
	await call("session", {method: "DELETE"})
	tellTabs("sign-out")
	forgetPerson()
}

export function forgetPerson() {
	eraseDrafts()
	setToken(null)
	startOver("#/")
}

/** A new page is the one sure way to leave nothing of the last person's in memory. */
function startOver(address) {
	history.replaceState(null, "", address)
	location.reload()
}

apiEvents.addEventListener("signed-out", checkSession)
onTabs("session", checkSession)
onTabs("sign-out", forgetPerson)
