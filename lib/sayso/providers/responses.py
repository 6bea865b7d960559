"""OpenAI's Responses API, with nothing stored at the vendor."""

from pydantic_core import to_json

from sayso.conversation.attachments import Attachment
from sayso.data import present
from sayso.messages import TextPart, ToolCallPart
from sayso.models import ModelRequest, ModelSettings
from sayso.providers import history
from sayso.providers.history import TOOL_MODES, Json, Prompt, Step
from sayso.providers.responses_decoder import ResponsesDecoder
from sayso.providers.settings import Access, endpoint, require_key
from sayso.providers.transport import HttpModel

#: These don't reason, and refuse to be asked for encrypted reasoning.
_PLAIN_MODELS = ("gpt-3", "gpt-4", "chatgpt-", "ft:gpt-3", "ft:gpt-4")


class ResponsesModel(HttpModel):
    decoder = ResponsesDecoder
    key_advice = "Check OPENAI_API_KEY, and that it may use this model."
    headers_variable = "OPENAI_CUSTOM_HEADERS"

    def __init__(self, provider: str, name: str, access: Access) -> None:
        url = endpoint(
            access.base_url, "OPENAI_BASE_URL", "https://api.openai.com/v1", "/responses"
        )
        self.key = require_key(access.api_key, "OPENAI_API_KEY")
        super().__init__(provider, name, url, access)

    def build(self, request: ModelRequest, settings: ModelSettings) -> Json:
        effort, may_reason = settings.reasoning_effort, not self.name.startswith(_PLAIN_MODELS)
        turns = history.turns(request.messages, self.id)
        body = present(
            model=self.name,
            instructions="\n\n".join(history.system_texts(request)) or None,
            input=[item for turn in turns for item in self._items(turn)],
            stream=True,
            store=False,
            include=["reasoning.encrypted_content"] if may_reason else None,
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
        # A part that was clipped has lost its id, so its step goes without reasoning.
        tied, is_whole = False, _keeps_its_ids(step)
        for part in step.content:
            if isinstance(part, dict):
                items.append(part)
                continue
            state = (part.state or {}) if message.model == self.id else {}
            item_id = state.get("id") if tied else None
            if part.type == "text":
                items.append(_said(part, item_id, state.get("phase")))
            elif part.type == "tool-call":
                call_id = history.wire_id(part, message, self.id)
                asked = {"name": history.wire_name(part), "arguments": to_json(part.args).decode()}
                items.append(present(type="function_call", id=item_id, call_id=call_id, **asked))
                told = {"call_id": call_id, "output": history.result_text(part)}
                results.append({"type": "function_call_output", **told})
            elif state and is_whole:
                items.append({"type": "reasoning", **state, "summary": state["summary"] or []})
                tied = True
        return items + results


def _keeps_its_ids(step: Step) -> bool:
    said = (part for part in step.content if isinstance(part, TextPart | ToolCallPart))
    return all(part.state and "id" in part.state for part in said)


def _said(part: TextPart, item_id: str | None, phase: str | None) -> Json:
    if item_id is None:
        # OpenAI needs no type here, but llama.cpp does.
        return present(type="message", role="assistant", content=part.text, phase=phase)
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
