"""Reads a chat-completions stream, in the many dialects that servers speak."""

import json

from sayso.conversation.draft import Block, Draft
from sayso.providers.decoding import SseDecoder, openai_usage
from sayso.providers.failures import Rejection, refusal
from sayso.providers.history import Json

#: The fields of a reasoning detail that arrive in pieces.
_STREAMED = ("text", "summary")


class ChatDecoder(SseDecoder):
    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self._by_index: dict[int | None, Block] = {}
        self._by_id: dict[str, Block] = {}
        self._last_call: Block | None = None
        self._details: list[Json] = []
        self._refusal: list[str] = []
        self._state: Json = {}

    def _event(self, event: Json) -> None:
        if event.get("error") or event.get("object") == "error":
            raise Rejection(event)
        if usage := event.get("usage"):
            self.draft.usage = openai_usage(usage, "prompt_tokens", "completion_tokens")
        if "citations" in event:
            self._numbered_sources(event)
        for choice in event.get("choices") or ():
            if choice.get("index"):
                continue
            if delta := choice.get("delta"):
                if len(delta) == 1 and type(text := delta.get("content")) is str:
                    self.draft.text(text)
                else:
                    self._delta(delta)
            if reason := choice.get("finish_reason"):
                if reason in ("error", "insufficient_system_resource") or choice.get("error"):
                    raise Rejection(choice.get("error") or "The server failed part way.", 500)
                self._finish(reason)

    def _delta(self, delta: Json) -> None:
        for name in ("reasoning_content", "reasoning"):
            if thought := delta.get(name):
                self._think(name, thought)
                break
        for detail in delta.get("reasoning_details") or ():
            self._detail(detail)
        if isinstance(content := delta.get("content"), list):
            self._content_list(content)
        elif content:
            self.draft.text(content)
        if words := delta.get("refusal"):
            self._refusal.append(str(words))
        if extra := delta.get("extra_content"):
            self._state["extra_content"] = extra
        for piece in delta.get("tool_calls") or ():
            self._call_piece(piece)
        for annotation in delta.get("annotations") or ():
            if cited := annotation.get("url_citation"):
                self.draft.source(cited.get("url"), cited.get("title"))

    def _numbered_sources(self, event: Json) -> None:
        """Perplexity and xAI list addresses, which the text cites as [1], [2] and so on."""
        titles = {each.get("url"): each.get("title") for each in event.get("search_results") or ()}
        for number, url in enumerate(event["citations"] or (), 1):
            if isinstance(url, str):
                self.draft.source(url, titles.get(url), number)

    def _think(self, field: str, thought: str) -> None:
        self._state["reasoning_field"] = field
        self.draft.reasoning(thought)

    def _content_list(self, blocks: list[Json]) -> None:
        for block in blocks:
            if block["type"] == "text":
                self.draft.text(block["text"])
            elif block["type"] == "thinking":
                for inner in block["thinking"]:
                    self._think("content", inner.get("text"))

    def _detail(self, piece: Json) -> None:
        """Join the pieces of one detail, since its signature covers the whole text."""
        last = self._details[-1] if self._details else {}
        goes_on = (
            piece.get("type") in ("reasoning.text", "reasoning.summary")
            and (last.get("type"), last.get("index")) == (piece["type"], piece.get("index"))
            and not (last.get("signature") and piece.get("text"))
        )
        if not goes_on:
            self._details.append(last := {})
        for name, value in piece.items():
            if name in _STREAMED:
                last.setdefault(name, []).append(str(value or ""))
            elif not last.get(name):
                last[name] = value

    def _call_piece(self, piece: Json) -> None:
        function = piece.get("function") or {}
        index, call_id = piece.get("index"), str(piece.get("id") or "")
        name, arguments = function.get("name") or "", function.get("arguments") or ""
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments)
        extra = piece.get("extra_content")
        if not (call_id or name or arguments or extra):
            return
        call = self._call_for(index, call_id, is_tail=not (name or arguments.startswith("{")))
        if call and call_id == call.provider_id and name and _is_repeat(call, arguments):
            return
        if call is None or _starts_another(call, call_id, name, arguments):
            call = self.draft.call()
        elif call.pieces == ["{}"] and arguments.startswith("{"):
            # That was a stand-in for the arguments that come now.
            call.pieces.clear()
        if call_id and not call.provider_id:
            call.provider_id = call_id
            self._by_id[call_id] = call
        self._by_index[index] = self._last_call = call
        self.draft.name_call(call, name)
        self.draft.arguments(call, arguments)
        if extra:
            call.state = {"extra_content": extra}

    def _call_for(self, index: int | None, call_id: str, *, is_tail: bool) -> Block | None:
        if index is None:
            return self._by_id.get(call_id, self._last_call)
        if call := self._by_index.get(index):
            return call if call.provider_id == call_id else self._by_id.get(call_id, call)
        return self._last_call if is_tail and not call_id else None

    def _end(self) -> None:
        self.done = True
        # Some gateways never give a reason, so `[DONE]` is all that says the step is whole.
        if self.draft.finish_reason is None and (self.draft.blocks or self._refusal):
            calls = (block for block in self.draft.blocks if block.kind == "call")
            begun = (call for call in calls if call.content.lstrip().startswith("{"))
            self._finish("stop", mid_call=not all(map(_is_whole, begun)))

    def close(self) -> None:
        super().close()
        if self._refusal:
            raise refusal("".join(self._refusal))
        if self._details:
            self._state["reasoning_details"] = [
                {name: "".join(value) if name in _STREAMED else value for name, value in d.items()}
                for d in self._details
            ]
        self.draft.state = self._state or None


def _starts_another(call: Block, call_id: str, name: str, arguments: str) -> bool:
    """Whether a piece begins a new call, though its index, or lack of one, points at `call`."""
    if not (name and call.name):
        return False
    if name != call.name:
        return True
    if call_id and call.provider_id and call_id != call.provider_id:
        return not call.pieces or _is_whole(call)
    return arguments.startswith("{") and _is_whole(call)


def _is_repeat(call: Block, arguments: str) -> bool:
    """Some servers send a call again, whole, after its pieces. It must not run twice."""
    return arguments.startswith("{") and _is_whole(call) and arguments == call.content


def _is_whole(call: Block) -> bool:
    last = next(filter(None, map(str.rstrip, reversed(call.pieces))), "")
    try:
        return last.endswith("}") and isinstance(json.loads(call.content), dict)
    except ValueError:
        return False
