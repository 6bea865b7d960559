// Checking a file when it is attached, by what is in it. The server checks again.

import {dataUrl} from "../ui/files.js"

// Platforms cap a request near 4 MB, and base64 adds a third.
const MAX_BYTES = 2_800_000
const SIGNATURES = {
	"image/png": /^\x89PNG/,
	"image/jpeg": /^\xff\xd8\xff/,
	"image/gif": /^GIF8[79]a/,
	"image/webp": /^RIFF.{4}WEBP/s,
	"application/pdf": /^\s*%PDF-/,
}
const UTF_16 = /^(\xff\xfe|\xfe\xff)/
/** A file that is called one of these, and isn't, is damaged rather than text. */
const NEVER_TEXT = /^image\/(?!svg)|^application\/(pdf|zip)$/

/** A message's part for `file`, to go with `others`. Throws a sentence if it can't. */
export async function attachment(file, others) {
	const {name} = file
	const bytes = others.reduce((sum, part) => sum + (part.url?.length ?? 0) * 0.75, file.size)
	if (bytes > MAX_BYTES) throw new Error(`${name} is too large. A message takes 2.8 MB of files.`)
	const start = await file
		.slice(0, 4096)
		.arrayBuffer()
		.catch(() => {
			throw new Error(`${name} couldn’t be read.`)
		})
	if (!file.size) throw new Error(`${name} is empty.`)
	const mediaType = typeOf(file.type, String.fromCharCode(...new Uint8Array(start)))
	if (!mediaType) throw new Error(`${name} isn’t a PNG, JPEG, GIF, WebP, PDF or text file.`)
	return {type: "file", url: await dataUrl(file, mediaType), mediaType, filename: name}
}

function typeOf(claimed, start) {
	const known = Object.keys(SIGNATURES).find(type => SIGNATURES[type].test(start))
	if (known) return known
	if (NEVER_TEXT.test(claimed) || (start.includes("\0") && !UTF_16.test(start))) return null
	return claimed.startsWith("text/") ? claimed : "text/plain"
}
