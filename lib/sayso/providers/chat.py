"""Chat completions: the format that most servers and gateways speak."""

import re
from typing import Any
from urllib.parse import SplitResult

from pydantic_core import to_json

from sayso.conversation.attachments import Attachment
from sayso.data import present
from sayso.messages import Message, ToolCallPart
from sayso.models import ModelRequest, ModelSettings
from sayso.providers.chat_decoder import ChatDecoder
from sayso.providers.history import (
    TOOL_MODES,
    Json,
    result_text,
    short_id,
    user_content,
    wire_id,
    wire_name,
)
from sayso.providers.settings import endpoint, find_key, require_key
from sayso.providers.transport import HttpModel

PATH = "/chat/completions"


class ChatModel(HttpModel):
    decoder = ChatDecoder
    key_advice = "Check OPENAI_API_KEY, and that it may use this model."

    def __init__(
        self, provider: str, name: str, *, base_url: str | None, api_key: str | None, timeout: float
    ) -> None:
        url, self._key = self.locate(base_url, api_key)
        super().__init__(provider, name, url, timeout)
        # OpenAI's newer models refuse the older name, and many other servers know only that one.
        at_openai = self.host.endswith((".openai.com", ".azure.com"))
        self._limit_field = "max_completion_tokens" if at_openai else "max_tokens"
        self._is_mistral = self.host.endswith(".mistral.ai") or "stral" in name.lower()

    def locate(self, base_url: str | None, api_key: str | None) -> tuple[SplitResult, str]:
        url = endpoint(base_url, "OPENAI_BASE_URL", "", PATH)
        # No hosted service speaks plain HTTP, and a server of one's own often has no key.
        if url.scheme == "http":
            return url, find_key(api_key, "OPENAI_API_KEY")
        return url, require_key(api_key, "OPENAI_API_KEY", ", to `none` if the server needs none")

    async def credentials(self, body: bytes) -> dict[str, str]:
        return {"authorization": f"Bearer {self._key}"} if self._key else {}

    def build(self, request: ModelRequest, settings: ModelSettings) -> Json:
        body = present(
            model=self.name,
            messages=self._messages(request),
            stream=True,
            stream_options={"include_usage": True},
            temperature=settings.temperature,
            reasoning_effort=settings.reasoning_effort,
            **{self._limit_field: settings.max_output_tokens},
        )
        if request.tools:
            body["tools"] = [
                _function(name=name, description=description, parameters=schema)
                for name, description, schema in request.tools
            ]
            if choice := settings.tool_choice:
                body["tool_choice"] = choice if choice in TOOL_MODES else _function(name=choice)
        if request.output_schema:
            answer = {"name": "answer", "schema": request.output_schema}
            body["response_format"] = {"type": "json_schema", "json_schema": answer}
        return body

    def _messages(self, request: ModelRequest) -> list[Json]:
        sent: list[Json] = []
        if request.instructions:
            sent.append({"role": "system", "content": request.instructions})
        for message in request.messages:
            if message.role == "assistant":
                sent += self._step(message)
            elif content := list(user_content(message)):
                role = "system" if message.role == "system" else "user"
                sent.append({"role": role, "content": _prompt(content)})
        return sent

    def _step(self, message: Message) -> list[Json]:
        text, calls, is_ours = message.text, message.calls, message.model == self.id
        if not calls and not text.strip():
            return []
        step: Json = {"role": "assistant", "content": text or None}
        if is_ours and message.state:
            step |= _reasoning(message, message.state)
        sent = [step]
        for call in calls:
            call_id = self._call_id(call, message)
            asked = _function(name=wire_name(call), arguments=to_json(call.args).decode())
            state = call.state if is_ours and call.state else {}
            step.setdefault("tool_calls", []).append({"id": call_id, **asked, **state})
            sent.append({"role": "tool", "tool_call_id": call_id, "content": result_text(call)})
        return sent

    def _call_id(self, call: ToolCallPart, message: Message) -> str:
        call_id = wire_id(call, message, self.id)
        if self._is_mistral and not re.fullmatch("[A-Za-z0-9]{9}", call_id):
            return short_id(call.id, 9)
        return call_id


def _function(**fields: Any) -> Json:
    return {"type": "function", "function": fields}


def _prompt(content: list[str | Attachment]) -> str | list[Json]:
    """Servers for models that read only text may refuse a list."""
    texts = [each for each in content if isinstance(each, str)]
    return "\n\n".join(texts) if len(texts) == len(content) else list(map(_content, content))


def _content(content: str | Attachment) -> Json:
    if isinstance(content, str):
        return {"type": "text", "text": content}
    if content.is_image:
        return {"type": "image_url", "image_url": {"url": content.url}}
    data = f"data:{content.media_type};base64,{content.base64}"
    return {"type": "file", "file": {"filename": content.name, "file_data": data}}


def _reasoning(message: Message, state: Json) -> Json:
    """The step's reasoning, under the names that it came by."""
    fields = dict(state)
    name = fields.pop("reasoning_field", None)
    thought = "".join([part.text for part in message.parts if part.type == "reasoning"])
    if name == "content":
        said = [_content(message.text)] if message.text else []
        fields[name] = [{"type": "thinking", "thinking": [_content(thought)]}, *said]
    elif name:
        fields[name] = thought
    return fields
