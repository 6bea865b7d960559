"""OpenAI's Responses API, with nothing stored at the vendor."""

from pydantic_core import to_json

from sayso.conversation.attachments import Attachment
from sayso.conversation.draft import Block, Draft
from sayso.data import present
from sayso.messages import TextPart, Usage
from sayso.models import ModelRequest, ModelSettings
from sayso.providers.decoding import SseDecoder
from sayso.providers.failures import Rejection, refusal
from sayso.providers.history import (
    TOOL_MODES,
    Json,
    Prompt,
    Step,
    result_text,
    system_texts,
    turns,
    wire_id,
    wire_name,
)
from sayso.providers.settings import Access, endpoint, require_key
from sayso.providers.transport import HttpModel

#: These don't reason, and refuse to be asked for encrypted reasoning.
_PLAIN_MODELS = ("gpt-3", "gpt-4", "chatgpt-", "ft:gpt-3", "ft:gpt-4")


class ResponsesDecoder(SseDecoder):
    """Items are told apart by `output_index`, since some servers change their ids mid-stream."""

    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self._calls: dict[int, Block] = {}
        self._streamed: set[int | None] = set()
        self._ended: set[int] = set()

    def _event(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_text.delta":
                self._streamed.add(event.get("output_index"))
                self.draft.text(event["delta"])
            case "response.function_call_arguments.delta":
                self.draft.arguments(self._calls[event["output_index"]], event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self._streamed.add(event.get("output_index"))
                self.draft.reasoning(event["delta"])
            case "response.output_item.added" if event["item"]["type"] == "function_call":
                self._call(event["output_index"], event["item"])
            case "response.output_item.done":
                self._item(event["output_index"], event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self._response(event["type"].removeprefix("response."), event["response"])
            case "error":
                raise Rejection(event)
            case None:
                raise Rejection(event["error"])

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
        is_new = self._streamed.isdisjoint((index, None))
        match item["type"]:
            case "message":
                for content in item.get("content") or ():
                    if content["type"] == "refusal":
                        raise refusal(content["refusal"])
                    self.draft.text(content.get("text", "") if is_new else "")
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
            self.draft.usage = Usage(
                input_tokens=usage.get("input_tokens") or 0,
                output_tokens=usage.get("output_tokens") or 0,
                cached_tokens=(usage.get("input_tokens_details") or {}).get("cached_tokens") or 0,
            )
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


class ResponsesModel(HttpModel):
    decoder = ResponsesDecoder
    key_advice = "Check OPENAI_API_KEY, and that it may use this model."
    headers_variable = "OPENAI_CUSTOM_HEADERS"

    def __init__(self, provider: str, name: str, access: Access) -> None:
        url = endpoint(
            access.base_url, "OPENAI_BASE_URL", "https://api.openai.com/v1", "/responses"
        )
        self._key = require_key(access.api_key, "OPENAI_API_KEY")
        super().__init__(provider, name, url, access)

    async def credentials(self, body: bytes) -> dict[str, str]:
        return {"authorization": f"Bearer {self._key}"}

    def build(self, request: ModelRequest, settings: ModelSettings) -> Json:
        effort = settings.reasoning_effort
        body = present(
            model=self.name,
            instructions="\n\n".join(system_texts(request)) or None,
            input=[item for turn in turns(request.messages, self.id) for item in self._items(turn)],
            stream=True,
            store=False,
            include=None
            if self.name.startswith(_PLAIN_MODELS)
            else ["reasoning.encrypted_content"],
            temperature=settings.temperature,
            max_output_tokens=settings.max_output_tokens,
            reasoning={"effort": effort} if effort else None,
        )
        # Strict mode, which is the default, refuses schemas with optional fields or open maps.
        if request.tools:
            function = {"type": "function", "strict": False}
            body["tools"] = [
                {**function, "name": name, "description": description, "parameters": schema}
                for name, description, schema in request.tools
            ]
            if choice := settings.tool_choice:
                named = {"type": "function", "name": choice}
                body["tool_choice"] = choice if choice in TOOL_MODES else named
        if request.output_schema:
            answer = {"name": "answer", "schema": request.output_schema, "strict": False}
            body["text"] = {"format": {"type": "json_schema", **answer}}
        return body

    def _items(self, turn: Prompt | Step) -> list[Json]:
        if isinstance(turn, list):
            return [{"role": "user", "content": list(map(_content, turn))}]
        return self._step(turn)

    def _step(self, step: Step) -> list[Json]:
        message = step.message
        items: list[Json] = []
        results: list[Json] = []
        # An item's id ties it to the reasoning before it, and each is refused without the other.
        tied = False
        for part in step.content:
            if isinstance(part, dict):
                items.append(part)
                continue
            state = (part.state or {}) if message.model == self.id else {}
            item_id = state.get("id") if tied else None
            if part.type == "text":
                items.append(_said(part, item_id, state.get("phase")))
            elif part.type == "tool-call":
                call_id = wire_id(part, message, self.id)
                asked = {"name": wire_name(part), "arguments": to_json(part.args).decode()}
                items.append(present(type="function_call", id=item_id, call_id=call_id, **asked))
                told = {"call_id": call_id, "output": result_text(part)}
                results.append({"type": "function_call_output", **told})
            elif state:
                items.append({"type": "reasoning", **state, "summary": state["summary"] or []})
                tied = True
        return items + results


def _said(part: TextPart, item_id: str | None, phase: str | None) -> Json:
    if item_id is None:
        return present(role="assistant", content=part.text, phase=phase)
    content = [{"type": "output_text", "text": part.text, "annotations": []}]
    return present(
        type="message",
        id=item_id,
        role="assistant",
        status="completed",
        content=content,
        phase=phase,
    )


def _content(content: str | Attachment) -> Json:
    if isinstance(content, str):
        return {"type": "input_text", "text": content}
    if content.is_image:
        return {"type": "input_image", "image_url": content.url, "detail": "auto"}
    if content.is_link:
        return {"type": "input_file", "file_url": content.url}
    return {"type": "input_file", "filename": content.name, "file_data": content.url}
