// Starts the page: finds out who is signed in, and draws the screen that fits.

import {h, mount} from "./base/view.js"
import {listenToHost} from "./session/embedding.js"
import {Gate} from "./session/gate.js"
import {checkSession, session} from "./session/session.js"
import {Shell} from "./shell/shell.js"
import {openDialog} from "./ui/dialog.js"

mount(document.getElementById("app"), () => (session.person ? [h(Shell), openDialog()] : h(Gate)))
listenToHost()
checkSession()
