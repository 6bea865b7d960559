"""A strict stand-in for each provider, on loopback.

    with StrictProvider("anthropic") as provider:       # or any other of PROVIDERS
        model = provider.model()                        # or provider.env, for another process

Each request must fit the vendor's own published types, and the strictest server's rules for the
order of turns, for pairing calls with results, for schemas and for signed reasoning. One that
doesn't gets a 400, and fails the `with` block. "refund ... ORDER" gets signed reasoning and calls
to lookup_order and refund_order. Tool results are repeated back after "Results: ", and anything
else is answered with "Hello." Of prompts that were joined into one turn, the last counts.

These options refuse a request as a vendor would, and don't fail the block:

    context=4000            the characters of instructions, text, arguments and results that fit
    overflow="..."          the words for that, if not the vendor's own
    filtered=["phrase"]     what the input filter refuses

`provider.script` is a list of what to answer the next valid requests with, before the usual:
a Reply, such as `fails(503)`, or a `provider_wires.Step`. `provider.accepted` lists the requests
that passed.
"""

import json
import re
import secrets

from sayso.providers import get_model
from tests.support import provider_wires
from tests.support.model_server import KEY, ModelServer, Reply, fails
from tests.support.provider_rules import (
    READERS,
    Refused,
    check_aws_signature,
    check_order,
    check_pairing,
    check_schema,
    check_types,
    need,
    size_of,
    tool_schemas,
)

#: Each provider's wire format, a model, and the variables for its base URL and key.
PROVIDERS = {
    "openai-compatible": ("chat", "m", "OPENAI_BASE_URL", "OPENAI_API_KEY"),
    "gateway": ("chat", "anthropic/claude-sonnet-5", "AI_GATEWAY_BASE_URL", "AI_GATEWAY_API_KEY"),
    "openai": ("responses", "gpt-5", "OPENAI_BASE_URL", "OPENAI_API_KEY"),
    "anthropic": ("anthropic", "claude-haiku-4-5", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"),
    "bedrock": (
        "bedrock",
        "us.anthropic.claude-haiku-4-5-20251001-v1:0",
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
        None,
    ),
}
OVERFLOWS = {
    "chat": "This model's maximum context length is 1000 tokens.",
    "responses": "Your input exceeds the context window of this model.",
    "anthropic": "prompt is too long: 2000 tokens > 1000 maximum",
    "bedrock": "Input is too long for requested model.",
}


class StrictProvider(ModelServer):
    def __init__(self, provider, *, context=None, overflow=None, filtered=()):
        super().__init__(self._answer)
        self.format, name, url_variable, key_variable = PROVIDERS[provider]
        self.name = f"{provider}:{name}"
        self.url = self.origin if self.format == "bedrock" else self.url
        self.env = {"SAYSO_MODEL": self.name, url_variable: self.url}
        self.key = KEY if key_variable else None
        if key_variable:
            self.env[key_variable] = KEY
        self.context, self.overflow = context, overflow or OVERFLOWS[self.format]
        self.filtered = filtered
        self.script, self.accepted, self.violations = [], [], []
        self._thoughts = {}
        self._signature_of_call = {}

    def model(self, **options):
        return get_model(self.name, base_url=self.url, api_key=self.key, **options)

    def __exit__(self, *exception):
        super().__exit__(*exception)
        assert not self.violations

    def _answer(self, request):
        try:
            self._check_address(request)
            check_types(self.format, request.json)
            entries = list(READERS[self.format](request.json))
            check_pairing(entries)
            check_order(self.format, request.json)
            for schema in filter(None, tool_schemas(request.json)):
                check_schema(schema)
            # Responses ties reasoning to its items, so a step that was cut goes without.
            is_cut = self.format == "responses" and re.search(
                rb"\[(Clipped|Left out)", request.body
            )
            self._check_reasoning(entries, needs_it=not is_cut)
        except Refused as refusal:
            self.violations.append(str(refusal))
            return fails(400, str(refusal))
        if any(phrase.encode() in request.body for phrase in self.filtered):
            return fails(400, "The prompt was filtered.", code="content_filter")
        if self.context and size_of(request.json) > self.context:
            return fails(400, self.overflow)
        self.accepted.append(request)
        step = self.script.pop(0) if self.script else self._step(entries)
        if isinstance(step, Reply):
            return step
        self._thoughts[step.signature] = "".join(step.thought)
        return Reply(list(provider_wires.WRITERS[self.format](step)))

    def _check_address(self, request):
        paths = {
            "chat": "/v1/chat/completions",
            "responses": "/v1/responses",
            "anthropic": "/v1/messages",
            "bedrock": "/model/us.anthropic.claude-haiku-4-5-20251001-v1%3A0/converse-stream",
        }
        need(request.path == paths[self.format], f"{request.path} is the wrong path")
        if self.format == "bedrock":
            check_aws_signature(request)
        elif self.format == "anthropic":
            need(request.headers.get("x-api-key") == KEY, "wrong key")
            need(request.headers.get("anthropic-version") == "2023-06-01", "no version")
        else:
            need(request.headers.get("authorization") == f"Bearer {KEY}", "wrong key")

    def _check_reasoning(self, entries, *, needs_it):
        signature = None
        for role, kind, first, second in entries:
            if kind == "thought":
                need(self._thoughts.get(first) == second, "reasoning was changed, or is foreign")
                signature = first
            elif kind == "call" and needs_it:
                expected = self._signature_of_call.get(first, signature)
                need(signature == expected, "a call came back without its reasoning")
            elif role == "user":
                signature = None

    def _step(self, entries):
        step = provider_wires.Step(thought=["Let me ", "think… "], signature=secrets.token_hex(24))
        results = []
        while entries and entries[-1][1] == "result":
            results.insert(0, entries.pop()[3])
        words = entries[-1][2].rpartition("\n\n")[2].split() if entries and not results else []
        if words and words[0].lower() == "refund":
            step.text = ["One ", "moment."]
            order = {"order_id": words[-1]}
            for name, args in ("lookup_order", order), ("refund_order", order | {"amount": 42.5}):
                call_id, written = f"tool_{secrets.token_hex(8)}", json.dumps(args)
                self._signature_of_call[call_id] = step.signature
                step.calls.append((call_id, name, [written[:7], written[7:]]))
        else:
            step.text = ["Results: ", " | ".join(results)] if results else ["Hello."]
        return step
