"""Reads a stream of OpenAI's Responses API."""

from sayso.conversation.draft import Block, Draft
from sayso.data import present
from sayso.providers.decoding import SseDecoder, openai_usage
from sayso.providers.failures import Rejection, refusal
from sayso.providers.history import Json


class ResponsesDecoder(SseDecoder):
    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self._calls: dict[int, Block] = {}
        self._streamed: set[int] = set()
        self._ended: set[int] = set()
        #: For a server that gives no `output_index`: each item's place, by each of its ids.
        self._places: dict[str, int] = {}
        self._last_place = -1

    def _event(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_text.delta":
                self._streamed.add(self._place(event))
                self.draft.text(event["delta"])
            case "response.function_call_arguments.delta":
                self.draft.arguments(self._calls[self._place(event)], event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self._streamed.add(self._place(event))
                self.draft.reasoning(event["delta"])
            case "response.output_item.added":
                place = self._place(event)
                if event["item"]["type"] == "function_call":
                    self._call(place, event["item"])
            case "response.output_item.done":
                self._item(self._place(event), event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self._response(event["type"].removeprefix("response."), event["response"])
            case "error":
                raise Rejection(event)
            case None:
                raise Rejection(event["error"])

    def _place(self, event: Json) -> int:
        """Which item an event is about. Some servers change ids, and llama.cpp gives only ids."""
        place: int | None = event.get("output_index")
        if place is None:
            item = event.get("item") or {}
            ids = list(filter(None, (event.get("item_id"), item.get("id"), item.get("call_id"))))
            place = next((self._places[each] for each in ids if each in self._places), None)
            if place is None:
                place = self._last_place + 1 if item else max(self._last_place, 0)
            self._places |= dict.fromkeys(ids, place)
        if place > self._last_place:
            self._last_place = place
        return place

    def _call(self, index: int, item: Json) -> Block:
        if index not in self._calls:
            self._calls[index] = self.draft.call()
        call = self._calls[index]
        call.provider_id = item.get("call_id") or call.provider_id
        self.draft.name_call(call, item.get("name", ""))
        return call

    def _item(self, index: int, item: Json) -> None:
        """A whole item. What no delta has brought is taken from here."""
        self._ended.add(index)
        is_new = index not in self._streamed
        match item["type"]:
            case "message":
                for content in item.get("content") or ():
                    if content["type"] == "refusal":
                        raise refusal(content["refusal"])
                    self.draft.text(content.get("text", "") if is_new else "")
                    for cited in content.get("annotations") or ():
                        self.draft.source(
                            cited.get("url"), cited.get("title") or cited.get("filename")
                        )
                self.draft.seal("text", present(id=item.get("id"), phase=item.get("phase")))
            case "reasoning":
                for summary in (item.get("summary") or ()) if is_new else ():
                    self.draft.reasoning(summary["text"])
                kept = {name: item.get(name) for name in ("id", "summary", "encrypted_content")}
                self.draft.seal("reasoning", kept if kept["encrypted_content"] else None)
            case "function_call":
                call, whole = self._call(index, item), item.get("arguments") or ""
                if whole and whole != call.content:
                    if whole.startswith(call.content):
                        self.draft.arguments(call, whole[len(call.content) :])
                    call.pieces = [whole]
                call.state = present(id=item.get("id"))
            case _:
                # A search's sources can be of kinds that a request may not hold.
                (item.get("action") or {}).pop("sources", None)
                self._keep_hosted(item)

    def _response(self, status: str, response: Json) -> None:
        self.done = True
        if usage := response.get("usage"):
            self.draft.usage = openai_usage(usage, "input_tokens", "output_tokens")
        if status == "failed" or response.get("error"):
            raise Rejection(response.get("error") or {"code": "server_error"})
        if len(output := response.get("output") or ()) > len(self._ended):
            for index, item in enumerate(output):
                if index not in self._ended:
                    self._item(index, item)
        if "incomplete" in (status, response.get("status")):
            reason = (response.get("incomplete_details") or {}).get("reason")
            self._finish(reason if reason == "content_filter" else "length")
        else:
            self._finish("stop", mid_call=not self._ended.issuperset(self._calls))
