// Files in messages. Those that the app holds are fetched, since a link can't carry a token.

import {request} from "../base/api.js"
import {Remote} from "../base/remote.js"
import {withQuery} from "../base/site.js"
import {h} from "../base/view.js"
import {button, problem, working} from "./controls.js"
import {icon} from "./icons.js"
import {visible} from "./values.js"

const HELD_FILE =
	/^(?:\/[^/].*?)??\/api\/((?:chat|approvals)\/[\w%.~-]+\/files\/[\w%.~-]+(?:\?.*)?)$/
const PICTURE = /^image\/(png|jpeg|gif|webp)$/

export const isWebAddress = url => /^https?:\/\//i.test(url ?? "")

export const outwardChip = (href, ...label) =>
	h("a.chip", {href, title: href, target: "_blank", rel: "noopener noreferrer"}, label)

export function dataUrl(blob, type) {
	return new Promise((resolve, reject) => {
		const reader = new FileReader()
		reader.onload = () => resolve(reader.result)
		reader.onerror = () => reject(reader.error)
		reader.readAsDataURL(new Blob([blob], {type}))
	})
}

/** A part as it was first sent, with a file's contents in place of the link to them. */
export async function withContents(part) {
	const path = part.type === "file" && part.url.match(HELD_FILE)?.[1]
	if (!path) return part
	return {...part, url: await dataUrl(await (await request(path)).blob(), part.mediaType)}
}

/** Only an image that came inside the message is shown. Loading any other would tell its host. */
export function file(part) {
	const {url, mediaType, filename} = part
	const path = url.match(HELD_FILE)?.[1]
	const isInline = url.startsWith("data:")
	if (PICTURE.test(mediaType) && path) return h(HeldPicture, {key: url, part})
	if (PICTURE.test(mediaType) && isInline) return picture(part)
	const name = filename || (isWebAddress(url) && url.split(/[?#]/)[0].split("/").pop()) || mediaType
	if (path) return h(Download, {key: url, path, name, label: name, kind: "chip", mark: "file"})
	const label = [icon("file"), visible(name)]
	if (isWebAddress(url)) return outwardChip(url, label)
	return isInline ? h("a.chip", {href: url, download: name}, label) : h("span.chip", label)
}

const picture = ({url, filename}) => h("img.picture", {src: url, alt: filename ?? "An image"})

class HeldPicture {
	constructor({part}) {
		this.contents = new Remote(() => withContents(part))
		this.contents.load()
	}

	view({part}) {
		const {data, problem: failure} = this.contents
		if (data) return picture(data)
		const name = part.filename ?? "An image"
		if (failure) return problem(`${name} couldn’t be loaded.`, () => this.contents.load())
		return h("span.chip", icon("file"), visible(name))
	}
}

/** A button that saves what the API has at `path`, all its pages, as a file with this `name`. */
export class Download {
	#failure = null
	#isBusy = false

	view({path, name, label, ...looks}) {
		return h(
			"div",
			button(label, () => this.#save(path, name), looks),
			this.#isBusy && working("Downloading…"),
			this.#failure && problem(this.#failure.message),
		)
	}

	async #save(path, name) {
		if (this.#isBusy) return
		this.#isBusy = true
		this.#failure = null
		try {
			// With a type of its own, a file that was opened could run as a page of this app.
			const contents = new Blob(await pagesOf(path), {type: "application/octet-stream"})
			const href = URL.createObjectURL(contents)
			Object.assign(document.createElement("a"), {href, download: name}).click()
			setTimeout(URL.revokeObjectURL, 60_000, href)
		} catch (error) {
			this.#failure = error
		}
		this.#isBusy = false
	}
}

async function pagesOf(path) {
	const pages = []
	let cursor = null
	do {
		const response = await request(withQuery(path, {cursor}))
		pages.push(await response.blob())
		cursor = response.headers.get("x-next-cursor")
	} while (cursor)
	return pages
}
