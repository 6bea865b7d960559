"""Each failure, in its vendor's words, becomes the error that the agent acts on."""

from base64 import b64encode

import pytest

from sayso.errors import (
    AttachmentRejectedError,
    ContentRefusedError,
    ContextOverflowError,
    ModelError,
    RequestRefusedError,
)
from sayso.messages import FilePart
from tests.providers.asking import ask, failure
from tests.support.model_server import DONE, KEY, ModelServer, Reply, chunk, fails, sse
from tests.support.provider_wires import MODELS, Step, event, frame
from tests.support.strict_providers import PROVIDERS, StrictProvider

OVER_A_MINUTES_TOKENS = "Request too large for m in organization org-1 on tokens per min (TPM)"


def png(content):
    data = b64encode(b"\x89PNG\r\n\x1a\n" + content).decode()
    return FilePart(url=f"data:image/png;base64,{data}", media_type="image/png")


IMAGE = png(b"small")


@pytest.mark.parametrize(
    ("status", "words", "vendor_code", "code", "tries"),
    [
        (401, f"Incorrect API key provided: {KEY}", None, "wrong_key", 1),
        (400, "API key not valid. Please pass a valid API key.", None, "wrong_key", 1),
        (403, "User: arn:aws:sts::1:role/x is not authorized", None, "access_denied", 1),
        (429, "You exceeded your current quota", "insufficient_quota", "quota_spent", 1),
        (400, "Your credit balance is too low to access the API", None, "quota_spent", 1),
        (402, "Pay up", None, "quota_spent", 1),
        (429, "Too many tokens, please wait before trying again.", None, "model_rate_limited", 3),
        (529, "Overloaded", None, "model_unavailable", 3),
        (500, f"Broke on Bearer {KEY}", None, "model_unavailable", 3),
        (404, "The model `m` does not exist", None, "model_not_found", 1),
        (307, "", None, "model_not_found", 1),
        (400, "The response was filtered", "content_filter", "refusal", 1),
        (400, "Unknown parameter. See the documentation.", None, "model_rejected", 1),
        (400, "Invalid image", None, "model_rejected", 1),
        (400, "Your input is too big", "context_length_exceeded", "context_overflow", 1),
        (400, "prompt is too long: 210000 tokens > 200000 maximum", None, "context_overflow", 1),
        (400, "Input is too long for requested model.", None, "context_overflow", 1),
        (400, "the request exceeds the available context size", None, "context_overflow", 1),
        (413, "", None, "context_overflow", 1),
        (429, OVER_A_MINUTES_TOKENS, "rate_limit_exceeded", "context_overflow", 1),
    ],
)
async def test_each_failure_has_its_own_error(status, words, vendor_code, code, tries):
    with ModelServer(fails(status, words, code=vendor_code)) as server:
        error = await failure(server.model())
    assert (error.code, error.retryable, len(server.requests)) == (code, tries > 1, tries)
    assert isinstance(error, ContextOverflowError) == (code == "context_overflow")
    assert "arn:" not in error.message
    assert "org-1" not in error.message


@pytest.mark.parametrize(
    ("status", "words", "kind"),
    [
        (400, "Could not process image", AttachmentRejectedError),
        (400, "The PDF specified was not valid.", AttachmentRejectedError),
        (404, "No endpoints found that support image input", AttachmentRejectedError),
        (413, "Request too large", ContextOverflowError),
        (500, "image input is not supported - hint: provide the mmproj", AttachmentRejectedError),
        (503, "The image service is unavailable", ModelError),
        (500, "Internal error while processing an image", ModelError),
        (400, "unsupported content[].type", AttachmentRejectedError),
        (400, "'input_file' is not supported by llamacpp at this moment", AttachmentRejectedError),
        (400, "prompt is too long", ContextOverflowError),
        (400, "Bad temperature. See the documentation.", RequestRefusedError),
    ],
)
async def test_a_file_is_blamed_only_when_the_provider_blames_it(status, words, kind):
    with ModelServer(fails(status, words)) as server:
        assert type(await failure(server.model(), IMAGE)) is kind


@pytest.mark.parametrize(
    ("wire", "broken", "code"),
    [
        ("chat", sse({"error": {"code": 502, "message": "Upstream"}}), "model_unavailable"),
        ("chat", chunk("error"), "model_unavailable"),
        ("chat", chunk("content_filter") + DONE, "refusal"),
        ("chat", DONE, "cut_stream"),
        ("chat", b"", "cut_stream"),
        ("chat", b'{"error": {"code": "insufficient_quota"}}', "quota_spent"),
        ("chat", b'{"choices": [{"message": {"content": "Hi"}}]}', "malformed_stream"),
        ("responses", event("error", code="rate_limit_exceeded"), "model_rate_limited"),
        ("responses", event("response.failed", response={}), "model_unavailable"),
        ("anthropic", event("error", error={"type": "overloaded_error"}), "model_unavailable"),
        ("anthropic", event("message_delta", delta={"stop_reason": "refusal"}), "refusal"),
        ("bedrock", frame("throttlingException", {}, "exception"), "model_rate_limited"),
        ("bedrock", frame("internalServerException", {}, "exception"), "model_unavailable"),
        ("bedrock", frame("messageStop", {"stopReason": "malformed_tool_use"}), "bad_model_output"),
        *((wire, b"<html><body>Sign in</body></html>", "malformed_stream") for wire in MODELS),
        *((wire, b"data: {not json at all}\n\n", "malformed_stream") for wire in MODELS),
    ],
)
async def test_a_failure_inside_a_200(wire, broken, code):
    with ModelServer(Reply([broken])) as server:
        assert (await failure(server.model(MODELS[wire]))).code == code


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (400, "<400> InternalError.Algo.InvalidParameter: Range of input length should be [1, 8]"),
        (400, "Input Tokens Exceeded: Number of input tokens exceeds maximum length."),
        (400, "request (2050 tokens) exceeds the available context size (1024 tokens)"),
        (500, "Context size has been exceeded."),
        (400, "The prompt (length 9000) is longer than the maximum model length of 8192."),
        (400, "The input token count (9) exceeds the maximum number of tokens allowed (8)."),
        (400, "Prompt contains 9 tokens, too large for model with 8 maximum context length"),
        (400, "Input length 9 exceeds the maximum allowed input length of 8 tokens."),
        (400, "Your request exceeded model token limit: 8"),
        (400, "prompt token count of 9 exceeds the limit of 8"),
        (422, "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8"),
        (503, "Every route failed: prompt is too long"),
    ],
)
async def test_an_overflow_is_known_in_each_vendors_words(status, words):
    with ModelServer(fails(status, words)) as server:
        assert type(await failure(server.model(), IMAGE)) is ContextOverflowError


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (fails(400, "Not allowed.", code="data_inspection_failed"), ContentRefusedError),
        (fails(400, "Content Exists Risk"), ContentRefusedError),
        (fails(400, "The prompt was filtered", code="content_filter"), ContentRefusedError),
        (fails(403, "This model requires moderation. Input was flagged."), ContentRefusedError),
        (Reply([chunk("content_filter"), DONE]), ContentRefusedError),
        (fails(400, "Output blocked by content filtering policy"), ModelError),
        (fails(503, "The moderation service is down"), ModelError),
        (Reply([chunk("stop", refusal="No."), DONE]), ModelError),
        (fails(400, "No."), RequestRefusedError),
        (fails(422, "No."), RequestRefusedError),
        (Reply([sse({"error": {"message": "No."}})]), RequestRefusedError),
    ],
)
async def test_a_filtered_input_is_told_from_other_refusals(reply, kind):
    with ModelServer(reply) as server:
        assert type(await failure(server.model())) is kind


@pytest.mark.parametrize(
    ("wire", "status", "words", "at_fault"),
    [
        ("anthropic", 400, "messages.0.content.2.image.source.base64: too wide", 1),
        ("bedrock", 400, "messages.0.content.1.image.source: too wide", 0),
        ("responses", 400, "Invalid 'input[0].content[2].image_url'.", 1),
        ("chat", 400, "Invalid 'messages[7].content[2].image_url'.", None),
        ("chat", 400, "Could not process image", None),
        ("chat", 413, "", 1),
    ],
)
async def test_the_file_at_fault_is_named_if_that_is_known(wire, status, words, at_fault):
    files = [IMAGE, png(b"large" * 500)]
    with ModelServer(fails(status, words)) as server:
        error = await failure(server.model(MODELS[wire]), *files)
    assert error.url == (None if at_fault is None else files[at_fault].url)


async def test_a_link_or_an_only_file_is_named():
    link = FilePart(url="https://a.test/b.png", media_type="image/png")
    with ModelServer(fails(400, f"Error while downloading {link.url}.")) as server:
        assert (await failure(server.model(), IMAGE, link)).url == link.url
        assert (await failure(server.model(), IMAGE)).url == IMAGE.url
        assert (await failure(server.model(MODELS["bedrock"]), IMAGE, link)).url == link.url


@pytest.mark.parametrize(
    ("status", "is_outage"), [(503, True), (429, True), (402, True), (400, False), (401, False)]
)
async def test_an_outage_is_not_retried_when_another_model_waits(status, is_outage):
    with ModelServer(fails(status)) as server:
        error = await failure(server.model(), has_fallback=True)
    assert (error.is_outage, len(server.requests)) == (is_outage, 1)


@pytest.mark.parametrize("name", PROVIDERS)
async def test_a_stand_in_with_a_small_context_a_filter_and_a_script(name):
    with StrictProvider(name, context=100, filtered=["secret"]) as provider:
        model = provider.model()
        assert type(await failure(model, "x" * 100)) is ContextOverflowError
        assert type(await failure(model, instructions="x" * 100)) is ContextOverflowError
        assert type(await failure(model, "A secret")) is ContentRefusedError
        provider.script += [fails(503), Step(text=["Scripted"])]
        assert [(await ask(model, "x" * 90)).text for _ in range(2)] == ["Scripted", "Hello."]


async def test_a_403_gives_its_reason_and_no_secret(caplog):
    words = (
        "User: arn:aws:sts::123456789012:assumed-role/app may not use model m in account "
        f"123456789012 with {KEY}, {KEY[:12]}... or sk-****cdef.\nAdd a credit card."
    )
    with ModelServer(fails(403, words)) as server:
        error = await failure(server.model())
    for told in (error.message, caplog.text):
        assert "may not use model m" in told
        assert "Add a credit card." in told
        assert not any(secret in told for secret in ("1234", "assumed-role", "sk-", "cdef"))
