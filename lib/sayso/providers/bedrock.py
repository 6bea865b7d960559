"""Amazon Bedrock's ConverseStream. botocore finds the credentials and signs; it sends nothing."""

import asyncio
import re
import threading
from collections.abc import Sequence
from functools import cached_property
from typing import Any
from urllib.parse import quote

from pydantic_core import to_json

from sayso.conversation.attachments import Attachment
from sayso.data import present
from sayso.errors import ConfigError, MissingSettingError, ModelError
from sayso.messages import Message, ReasoningPart, ToolCallPart
from sayso.models import ModelRequest, ModelSettings
from sayso.providers import claude
from sayso.providers.bedrock_decoder import BedrockDecoder
from sayso.providers.blocks import PLACEHOLDER, BlockWriter
from sayso.providers.history import Json, failed, result_text, wire_id, wire_name
from sayso.providers.settings import Access, endpoint, find_key
from sayso.providers.transport import HttpModel
from sayso.settings import aws_region, text

_KEY = "AWS_BEARER_TOKEN_BEDROCK"
_URL = "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"


class _Blocks(BlockWriter):
    def __init__(self, model_id: str) -> None:
        super().__init__(model_id)
        self._documents = 0
        self._takes_status = "claude" in model_id or "nova" in model_id
        self._mixes_blocks = not re.search(r"\b(meta|mistral)\.", model_id)

    def write(self, messages: Sequence[Message]) -> list[Json]:
        turns = super().write(messages)
        for turn in turns:
            kinds = {kind for block in turn["content"] for kind in block}
            if "document" in kinds and "text" not in kinds:
                turn["content"].append(self.text("See the attached document."))
            if "toolUse" in kinds and not self._mixes_blocks:
                turn["content"] = [block for block in turn["content"] if "text" not in block]
        return turns

    def call_id(self, call: ToolCallPart, message: Message) -> str:
        return wire_id(call, message, self.model_id, is_mistral="mistral." in self.model_id)

    def text(self, text: str) -> Json:
        return {"text": text}

    def file(self, file: Attachment) -> Json:
        content = {"format": file.media_type.partition("/")[2], "source": {"bytes": file.base64}}
        if file.is_image:
            return {"image": content}
        # Names must differ within a request, and may hold little but letters and single spaces.
        self._documents += 1
        words = re.findall("[A-Za-z0-9]+", file.name[:100])
        return {"document": {"name": " ".join([*words, f"({self._documents})"]), **content}}

    def reasoning(self, part: ReasoningPart, message: Message) -> Json | None:
        state = part.state or {}
        if "redacted" in state:
            return {"reasoningContent": {"redactedContent": state["redacted"]}}
        # Unsigned reasoning only helps between calls, and these two refuse it.
        if state or (message.calls and not re.search("claude|deepseek.r1", self.model_id)):
            return {"reasoningContent": {"reasoningText": {"text": part.text, **state}}}
        return None

    def call(self, call: ToolCallPart, call_id: str) -> Json:
        return {"toolUse": {"toolUseId": call_id, "name": wire_name(call), "input": call.args}}

    def result(self, call: ToolCallPart, call_id: str) -> Json:
        status = "error" if failed(call) and self._takes_status else None
        content = [self.text(result_text(call))]
        return {"toolResult": present(toolUseId=call_id, content=content, status=status)}


class BedrockModel(HttpModel):
    decoder = BedrockDecoder
    key_advice = (
        f"Check the AWS credentials or {_KEY}, and that they allow "
        "bedrock:InvokeModelWithResponseStream on this model in this region."
    )

    def __init__(self, provider: str, name: str, access: Access) -> None:
        self.key = find_key(access.api_key, _KEY)
        self._lock = threading.Lock()
        self._region = self._find_region(name)
        usual = text("AWS_ENDPOINT_URL")
        usual = usual or f"https://bedrock-runtime.{self._region}.amazonaws.com"
        url = endpoint(
            access.base_url, _URL, usual, f"/model/{quote(name, safe='')}/converse-stream"
        )
        super().__init__(provider, name, url, access)

    @cached_property
    def _session(self) -> Any:
        from botocore.session import Session

        return Session()

    def _find_region(self, name: str) -> str:
        from botocore.exceptions import BotoCoreError

        in_arn = re.match(r"arn:[^:]+:[^:]+:([^:]+):", name)
        region = in_arn[1] if in_arn else aws_region()
        try:
            region = (region or self._session.get_config_variable("region") or "").strip().lower()
        except BotoCoreError as error:
            raise ConfigError(f"The AWS settings can't be read: {error}") from None
        if not region:
            raise MissingSettingError("Bedrock has no region. Set AWS_REGION, such as us-east-1.")
        if not re.fullmatch(r"[a-z]+(-[a-z]+)+-\d+", region):
            raise ConfigError("AWS_REGION must be a region's code, such as us-east-1.")
        return region

    async def credentials(self, body: bytes) -> dict[str, str]:
        if self.key:
            return await super().credentials(body)
        # Finding or refreshing credentials may read files, run a program or use the network.
        return await asyncio.to_thread(self._sign, body)

    def _sign(self, body: bytes) -> dict[str, str]:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            with self._lock:
                found = self._session.get_credentials()
            frozen = found and found.get_frozen_credentials()
        except (BotoCoreError, ClientError, RuntimeError, OSError, ValueError) as error:
            raise ModelError(
                f"The AWS credentials could not be loaded ({type(error).__name__}). Check "
                "AWS_PROFILE and the AWS_ key variables, or sign in again.",
                code="wrong_key",
            ) from None
        if not frozen:
            raise MissingSettingError(
                "Bedrock has no credentials. Give the function a role, or set AWS_ACCESS_KEY_ID "
                f"and AWS_SECRET_ACCESS_KEY, or {_KEY}."
            )
        pasted = (frozen.access_key, frozen.secret_key, frozen.token)
        clean = Credentials(*(part and part.strip() for part in pasted))
        # AWS refuses any header of its own that isn't signed.
        own = {k: v for k, v in self.own_headers.items() if k.startswith("x-amz")}
        request = AWSRequest("POST", self.url.geturl(), {"host": self.url.netloc, **own}, body)
        SigV4Auth(clean, "bedrock", self._region).add_auth(request)
        return {name.lower(): value for name, value in request.headers.items() if name != "host"}

    def build(self, request: ModelRequest, settings: ModelSettings) -> Json:
        writer = _Blocks(self.id)
        turns = writer.write(request.messages)
        release = claude.version(self.name)
        # Bedrock refuses a native output schema for many of the later releases.
        texts, schema = claude.system_and_format(request, is_enforced=release == (4, 5))
        system = [writer.text(text) for text in texts]
        if release and release >= (3, 7):
            # Two cache points: after what all threads share, and after this thread so far.
            for blocks in filter(None, (system, turns[-1]["content"])):
                blocks.append({"cachePoint": {"type": "default"}})
        thinking = self._thinking(request, settings)
        inference = present(
            maxTokens=self._output_limit(settings),
            temperature=claude.temperature(self.name, settings, thinking),
        )
        output = present(effort=thinking.effort, textFormat=_format(schema) if schema else None)
        return present(
            messages=turns,
            system=system or None,
            inferenceConfig=inference or None,
            toolConfig=_tool_config(request, settings.tool_choice, writer.has_calls),
            additionalModelRequestFields=present(thinking=thinking.config) or None,
            outputConfig=output or None,
        )

    def _output_limit(self, settings: ModelSettings) -> int | None:
        """Without one, Claude stops at 4,096 tokens. A profile's ARN may hide a Claude."""
        if "application-inference-profile/" in self.name:
            return claude.output_limit("claude", settings)
        if claude.version(self.name):
            return claude.output_limit(self.name, settings)
        return settings.max_output_tokens

    def _thinking(self, request: ModelRequest, settings: ModelSettings) -> claude.Thinking:
        if claude.version(self.name):
            return claude.thinking(self.name, request, settings, self.id)
        effort = settings.reasoning_effort
        return claude.Thinking(effort={"none": None, "minimal": "low"}.get(effort or "", effort))


def _format(schema: Json) -> Json:
    answer = {"name": "answer", "schema": to_json(schema).decode()}
    return {"type": "json_schema", "structure": {"jsonSchema": answer}}


def _tool_config(request: ModelRequest, choice: str | None, has_calls: bool) -> Json | None:
    # Bedrock has no choice of `none`, so the tools are withheld.
    offered = () if choice == "none" else request.tools
    if not offered and not has_calls:
        return None
    specs = [
        present(name=name, description=description or None, inputSchema={"json": schema})
        for name, description, schema in offered or [PLACEHOLDER]
    ]
    config: Json = {"tools": [{"toolSpec": spec} for spec in specs]}
    if offered and choice not in (None, "auto"):
        config["toolChoice"] = {"any": {}} if choice == "required" else {"tool": {"name": choice}}
    return config
