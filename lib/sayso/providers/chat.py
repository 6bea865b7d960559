"""Chat completions: the format that most servers and gateways speak."""

from typing import Any, ClassVar
from urllib.parse import SplitResult

from pydantic_core import to_json

from sayso.conversation.attachments import Attachment
from sayso.data import present
from sayso.messages import Message
from sayso.models import ModelRequest, ModelSettings
from sayso.providers import history
from sayso.providers.chat_decoder import ChatDecoder
from sayso.providers.history import TOOL_MODES, Json, Prompt, Step
from sayso.providers.settings import Access, endpoint, find_key, require_key
from sayso.providers.transport import HttpModel

PATH = "/chat/completions"
#: Gemini refuses a step's first call without a signature. Google names this one for calls that
#: another model made.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class ChatModel(HttpModel):
    decoder = ChatDecoder
    key_advice = "Check OPENAI_API_KEY, and that it may use this model."
    headers_variable: ClassVar[str | None] = "OPENAI_CUSTOM_HEADERS"

    def __init__(self, provider: str, name: str, access: Access) -> None:
        url, self.key = self.locate(access)
        super().__init__(provider, name, url, access)
        # OpenAI's newer models refuse the older name, and many other servers know only that one.
        at_openai = self.host.endswith((".openai.com", ".azure.com"))
        self._limit_field = "max_completion_tokens" if at_openai else "max_tokens"
        self._is_mistral = self.host.endswith(".mistral.ai") or "stral" in name.lower()
        self._is_gemini = "gemini" in name.lower()

    def locate(self, access: Access) -> tuple[SplitResult, str]:
        url = endpoint(access.base_url, "OPENAI_BASE_URL", "", PATH)
        # No hosted service speaks plain HTTP, and a server of one's own often has no key.
        if url.scheme == "http":
            return url, find_key(access.api_key, "OPENAI_API_KEY")
        return url, require_key(
            access.api_key, "OPENAI_API_KEY", ", to `none` if the server needs none"
        )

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
        system = "\n\n".join(history.system_texts(request))
        sent: list[Json] = [{"role": "system", "content": system}] if system else []
        for turn in history.turns(request.messages, self.id):
            if isinstance(turn, list):
                sent.append({"role": "user", "content": _prompt(turn)})
            else:
                sent += self._step(turn)
        return sent

    def _step(self, step: Step) -> list[Json]:
        message = step.message
        text, is_ours = message.text, message.model == self.id
        said: Json = {"role": "assistant", "content": text if text.strip() else None}
        if is_ours and message.state:
            said |= _reasoning(message, message.state)
        sent = [said]
        for call in step.calls:
            call_id = history.wire_id(call, message, self.id, is_mistral=self._is_mistral)
            asked = _function(name=history.wire_name(call), arguments=to_json(call.args).decode())
            state = call.state if is_ours and call.state else {}
            said.setdefault("tool_calls", []).append({"id": call_id, **asked, **state})
            result = history.result_text(call)
            sent.append({"role": "tool", "tool_call_id": call_id, "content": result})
        if self._is_gemini and step.calls and "reasoning_details" not in said:
            said["tool_calls"][0].setdefault("extra_content", _UNSIGNED)
        return sent


def _function(**fields: Any) -> Json:
    return {"type": "function", "function": fields}


def _prompt(content: Prompt) -> str | list[Json]:
    """Servers for models that read only text may refuse a list."""
    if len(content) == 1 and isinstance(content[0], str):
        return content[0]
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
