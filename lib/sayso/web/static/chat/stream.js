// Reading a reply's stream into a message, in the shape that the history gives it.

import {parse} from "../base/json.js"

/** The server sends something every five seconds, so a stream this quiet has been lost. */
const LONGEST_SILENCE_MS = 20_000

/** The chunks of a stream, as many at a time as have come. It ends, however the stream does. */
export async function* bursts(response) {
	const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader()
	let unfinished = ""
	while (reader) {
		const timer = setTimeout(() => reader.cancel(), LONGEST_SILENCE_MS)
		const {done, value} = await reader.read().catch(() => ({done: true}))
		clearTimeout(timer)
		if (done) return
		const lines = value.split("\n")
		lines[0] = unfinished + lines[0]
		unfinished = lines.pop()
		yield lines.filter(line => line.startsWith("data: {")).map(line => parse(line.slice(6)))
	}
}

const CALL_STATES = {
	"tool-input-start": "input-streaming",
	"tool-input-error": "output-error",
	"tool-approval-request": "approval-requested",
}

export function addChunk(reply, chunk) {
	const {parts} = reply
	const {type} = chunk
	Object.assign(reply.metadata, chunk.messageMetadata)
	if (type === "start-step") parts.push({type: "step-start"})
	else if (/^(text|reasoning)-/.test(type)) addWords(parts, chunk)
	else if (chunk.toolCallId) addToCall(parts, chunk)
	else if (/^(data-|source-|file$)/.test(type)) {
		const at = chunk.id ? parts.findIndex(part => part.type === type && part.id === chunk.id) : -1
		parts[at < 0 ? parts.length : at] = chunk
	}
}

function addWords(parts, chunk) {
	const [type, event] = chunk.type.split("-")
	if (event === "start") parts.push({type, text: "", state: "streaming"})
	const part = parts.findLast(each => each.type === type)
	if (event === "delta") part.text += chunk.delta
	if (event === "end") part.state = "done"
}

function addToCall(parts, {type, toolCallId, toolName, approvalId, ...fields}) {
	if (type === "tool-input-delta") return
	let part = parts.findLast(each => each.toolCallId === toolCallId)
	if (!part) parts.push((part = {type: `tool-${toolName}`, toolCallId}))
	const state = CALL_STATES[type] ?? type.slice("tool-".length)
	Object.assign(part, fields, {state})
	if (approvalId) part.approval = {id: approvalId}
}
