"""Anthropic's Messages API."""

import json

from sayso.conversation.attachments import Attachment
from sayso.conversation.draft import Block, Draft
from sayso.data import present
from sayso.messages import Message, ReasoningPart, ToolCallPart, Usage
from sayso.models import ModelRequest, ModelSettings
from sayso.providers import claude
from sayso.providers.blocks import PLACEHOLDER, BlockWriter
from sayso.providers.decoding import SseDecoder
from sayso.providers.failures import Rejection
from sayso.providers.history import Json, failed, result_text, wire_name
from sayso.providers.settings import Access, endpoint, require_key
from sayso.providers.transport import HttpModel

_CACHED = {"cache_control": {"type": "ephemeral"}}
_CHOICES = {"auto": "auto", "none": "none", "required": "any"}


class AnthropicDecoder(SseDecoder):
    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        #: The blocks that have begun and not ended, by index.
        self._open: dict[int, Json] = {}
        self._calls: dict[int, Block] = {}
        #: An open block's signature, or the input of a tool that Anthropic runs itself.
        self._hidden: dict[int, list[str]] = {}
        self._usage: Json = {}

    def _event(self, event: Json) -> None:
        match event["type"]:
            case "content_block_delta":
                self._delta(event["index"], event["delta"])
            case "content_block_start":
                self._start(event["index"], event["content_block"])
            case "content_block_stop":
                self._stop(event["index"])
            case "message_start":
                self._count(event["message"].get("usage"))
            case "message_delta":
                self._count(event.get("usage"))
                if reason := event["delta"].get("stop_reason"):
                    self._finish(reason, mid_call=bool(self._calls))
            case "message_stop":
                self.done = True
            case "error":
                raise Rejection(event)

    def _start(self, index: int, block: Json) -> None:
        self._open[index], self._hidden[index] = block, []
        match block["type"]:
            case "text":
                self.draft.text(block.get("text", ""))
                for citation in block.get("citations") or ():
                    self._cite(citation)
            case "thinking":
                self.draft.reasoning(block.get("thinking", ""))
            case "tool_use":
                self._calls[index] = self.draft.call(block["name"], block.get("id"))

    def _delta(self, index: int, delta: Json) -> None:
        match delta["type"]:
            case "text_delta":
                self.draft.text(delta["text"])
            case "thinking_delta":
                self.draft.reasoning(delta["thinking"])
            case "citations_delta":
                self._cite(delta["citation"])
            case "signature_delta":
                self._hidden[index].append(delta["signature"])
            case "input_json_delta" if index in self._calls:
                self.draft.arguments(self._calls[index], delta["partial_json"])
            case "input_json_delta":
                self._hidden[index].append(delta["partial_json"])

    def _cite(self, citation: Json) -> None:
        url = citation.get("url") or citation.get("source")
        self.draft.source(url, citation.get("title") or citation.get("document_title"))

    def _stop(self, index: int) -> None:
        block, hidden = self._open.pop(index), "".join(self._hidden.pop(index))
        match block["type"]:
            case "text":
                pass
            case "thinking":
                signature = hidden or block.get("signature")
                self.draft.seal("reasoning", {"signature": signature} if signature else None)
            case "redacted_thinking":
                self.draft.seal("reasoning", {"redacted": block["data"]})
            case "tool_use":
                call = self._calls.pop(index)
                if not call.pieces and block.get("input"):
                    self.draft.arguments(call, json.dumps(block["input"]))
            case _:
                self._keep_hosted({**block, "input": json.loads(hidden)} if hidden else block)

    def _count(self, usage: Json | None) -> None:
        self._usage |= present(**usage or {})
        count = self._usage.get
        read, written = count("cache_read_input_tokens", 0), count("cache_creation_input_tokens", 0)
        self.draft.usage = Usage(
            input_tokens=count("input_tokens", 0) + read + written,
            output_tokens=count("output_tokens", 0),
            cached_tokens=read,
            cache_write_tokens=written,
            reasoning_tokens=count("output_tokens_details", {}).get("thinking_tokens") or 0,
        )


class _Blocks(BlockWriter):
    def text(self, text: str) -> Json:
        return {"type": "text", "text": text}

    def file(self, file: Attachment) -> Json:
        if file.is_link:
            source = {"type": "url", "url": file.url}
        else:
            source = {"type": "base64", "media_type": file.media_type, "data": file.base64}
        return {"type": "image" if file.is_image else "document", "source": source}

    def reasoning(self, part: ReasoningPart, message: Message) -> Json | None:
        if not part.state:
            return None
        if "redacted" in part.state:
            return {"type": "redacted_thinking", "data": part.state["redacted"]}
        return {"type": "thinking", "thinking": part.text, **part.state}

    def call(self, call: ToolCallPart, call_id: str) -> Json:
        return {"type": "tool_use", "id": call_id, "name": wire_name(call), "input": call.args}

    def result(self, call: ToolCallPart, call_id: str) -> Json:
        told = {"content": result_text(call), "is_error": failed(call)}
        return {"type": "tool_result", "tool_use_id": call_id, **told}


class AnthropicModel(HttpModel):
    decoder = AnthropicDecoder
    key_advice = "Check ANTHROPIC_API_KEY, and that it may use this model."
    headers_variable = "ANTHROPIC_CUSTOM_HEADERS"

    def __init__(self, provider: str, name: str, access: Access) -> None:
        url = endpoint(
            access.base_url, "ANTHROPIC_BASE_URL", "https://api.anthropic.com", "/v1/messages"
        )
        self.key = require_key(access.api_key, "ANTHROPIC_API_KEY")
        super().__init__(provider, name, url, access)
        self.headers["anthropic-version"] = "2023-06-01"

    async def credentials(self, body: bytes) -> dict[str, str]:
        return {"x-api-key": self.key}

    def build(self, request: ModelRequest, settings: ModelSettings) -> Json:
        writer = _Blocks(self.id)
        turns = writer.write(request.messages)
        release = claude.version(self.name) or (0, 0)
        texts, schema = claude.system_and_format(request, is_enforced=release >= (4, 5))
        system = [writer.text(text) for text in texts]
        offered = request.tools or ([PLACEHOLDER] if writer.has_calls else [])
        tools = [
            present(name=name, description=description or None, input_schema=parameters)
            for name, description, parameters in offered
        ]
        # Two cache marks: after what all threads share, and after this thread so far.
        for blocks in (system or tools, turns[-1]["content"]):
            if blocks:
                blocks[-1] |= _CACHED
        thinking = claude.thinking(self.name, request, settings, self.id)
        output_format = {"type": "json_schema", "schema": schema} if schema else None
        choice = settings.tool_choice if request.tools else "none"
        return present(
            model=self.name,
            max_tokens=claude.output_limit(self.name, settings),
            system=system or None,
            messages=turns,
            stream=True,
            tools=tools or None,
            tool_choice=_tool_choice(choice) if tools and choice else None,
            temperature=claude.temperature(self.name, settings, thinking),
            thinking=thinking.config,
            output_config=present(effort=thinking.effort, format=output_format) or None,
        )


def _tool_choice(choice: str) -> Json:
    return {"type": _CHOICES[choice]} if choice in _CHOICES else {"type": "tool", "name": choice}
