// A person's own message, and editing it.

import {h} from "../base/view.js"
import {bound, button, focusSoon, iconButton, problem} from "../ui/controls.js"
import {file} from "../ui/files.js"
import {focusComposer} from "./composer.js"
import {partsOfType, wordsOf} from "./messages.js"

export class Prompt {
	#failure = null
	#isSaving = false

	view({message, chat}) {
		const files = partsOfType(message, "file").filter(part => part.url)
		const isEdited = chat?.outbox.draft.edit?.id === message.id
		return h(
			".prompt",
			{tabindex: -1, "data-sending": chat?.outbox.sending?.id === message.id},
			files.length > 0 && h(".chips", files.map(file)),
			isEdited ? this.#editor(message, chat) : this.#bubble(message, chat),
		)
	}

	#bubble(message, chat) {
		const words = wordsOf(message)
		const draft = chat?.outbox.draft
		const edit = () => {
			draft.edit = {id: message.id, text: words}
			this.#failure = null
			focusSoon(".editor textarea")
		}
		return h(
			".said",
			chat && iconButton("edit", "Edit message", edit, {disabled: chat.isBusy || !!draft.edit}),
			words && h("p.bubble", {dir: "auto"}, words),
		)
	}

	#editor(message, chat) {
		const {draft} = chat.outbox
		const cancel = () => (draft.edit = null)
		const save = () => (draft.edit.text === wordsOf(message) ? cancel() : this.#save(chat))
		const box = {"aria-label": "Your message", rows: 3, dir: "auto", readonly: this.#isSaving}
		return h(
			".editor",
			h("textarea", {...box, ...bound(draft.edit, "text")}),
			h("p.hint", "Everything after this message will be replaced."),
			h(
				".buttons",
				button("Save and send", save, {kind: "primary", disabled: this.#isSaving}),
				button("Cancel", cancel, {kind: "quiet", disabled: this.#isSaving}),
			),
			this.#failure && problem(this.#failure.message),
		)
	}

	async #save(chat) {
		if (this.#isSaving) return
		this.#isSaving = true
		this.#failure = null
		await chat.saveEdit().catch(error => (this.#failure = error))
		this.#isSaving = false
		if (!chat.outbox.draft.edit) focusComposer()
	}
}
