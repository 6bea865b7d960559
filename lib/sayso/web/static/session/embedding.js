// Signing in from the site whose frame this is. Only one in `frame_ancestors` can be the parent.

import {hasToken} from "../base/api.js"
import {IS_FRAMED} from "../base/site.js"
import {redraw} from "../base/view.js"
import {forgetPerson, session, signInWithToken} from "./session.js"

export function askHostForToken() {
	if (IS_FRAMED) parent.postMessage({type: "sayso:sign-in"}, "*")
}

export function listenToHost() {
	if (IS_FRAMED) addEventListener("message", hear)
}

async function hear({source, data}) {
	if (source !== parent || data?.type !== "sayso:token") return
	// It isn't kept, since the site may have someone else signed in by its next load.
	if (data.token) await signInWithToken(String(data.token), false).catch(reportRefusal)
	else if (hasToken()) forgetPerson()
	redraw()
}

function reportRefusal(error) {
	session.problem = new Error(`This site couldn’t sign you in. ${error.message}`)
}
