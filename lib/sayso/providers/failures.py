"""What a vendor's failure means, and what to do about it.

Vendors share no error codes, and gateways wrap one another's, so a failure is told by its status
and its words together.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from sayso.data import well_formed
from sayso.errors import (
    AttachmentRejectedError,
    ContentRefusedError,
    ContextOverflowError,
    ModelError,
    RequestRefusedError,
    logger,
)
from sayso.messages import FilePart

_QUOTA = (
    r"insufficient.(quota|funds|credit|balance)|credit balance|billing.(error|hard.limit|not)"
    r"|specified.{0,20}usage limit|spend(ing)? limit|servicequotaexceeded|arrearage"
)
_RATE = r"rate.?limit|throttl|too many requests"
_OVER_THE_RATE = r"request too large.{0,300}tokens per min"
_KEY = (
    r"(invalid|incorrect|valid).api.key|api.key.(not.valid|invalid)|authentication_error"
    r"|security token.{0,40}(invalid|expired)|signature we calculated"
)
#: Words that mean an overflow under any status, since gateways pass one on as a 500.
_OVERFLOW = (
    r"context.(length|window|size|limit)|(prompt|input) (is )?too (long|large)"
    r"|max(imum)?.(allowed )?(prompt|input|model).len|range of input length|input tokens exceed"
    r"|(input|prompt) token count|prompt exceeds|exceeded model token limit|too large for model"
)
#: Words that mean an overflow only in a refusal of the request.
_TOO_MUCH = (
    r"too many (input|total text|tokens)|token limit|request.too.large|reduce the length"
    r"|string_above_max_length|inputs. tokens \+"
)
_FILE = (
    r"image|\bpdf|document(?!ation)|\bfiles?\b|file_(data|url)|invalid_file|media.?type|\bmime|\bvision"
    r"|multimodal|base64|download|content.{0,20}must be a string|input_file|content\[\].type"
)
#: How llama.cpp and Ollama say, with a 500, that a file will never be read.
_NEVER_READ = (
    r"not support|unsupported|missing data required|unknown format|failed to (load|decode)"
)
_POLICY = (
    r"content.(filter|policy|management)|usage polic|moderation|flagged|data.?inspection.?failed"
    r"|(inappropriate|sensitive|prohibited).content|content exists risk|considered high risk"
)
_OF_THE_OUTPUT = r"output (data|blocked)"
_STALE = r"(invalid|corrupt).{0,12}signature|signature.{0,12}(invalid|not valid)|encrypted.content"
_BUSY = r"overloaded|server.?error|api_error|unavailable|internal|timeout|modelstreamerror"
#: A place in a request's body, such as `messages.2.content.1` or `input[2].content[1]`.
_PLACE = r"(messages|input)[.\[](\d+)\]?\.(?:member\.)?content[.\[](\d+)"
#: What names an account or a caller, and what is left of a key that the vendor has masked.
_PRIVATE = r"arn:[\w-]+:(iam|sts):\S+|\b\d{12}\b|\b(org-|proj_|team_)\w+|\S*\*{3}\S*"


class Sent(NamedTuple):
    """What a rejection is about."""

    body: dict[str, Any]
    #: The images and PDFs in it.
    files: list[FilePart]
    secrets: list[str]
    #: What to do when the credentials are refused.
    key_advice: str


class Rejection(Exception):
    """A vendor's own account of a failure: an error response, or an error inside a stream."""

    def __init__(
        self, body: Any, status: int = 0, retry_after: float | None = None, kind: str = ""
    ) -> None:
        if isinstance(body, bytes):
            try:
                body = from_json(body)
            except ValueError:
                body = body.decode(errors="replace")
        self.said = _said(body)
        self.status = status or _status(body)
        self.retry_after = retry_after
        self._words = f"{kind} {_without_output(body)}"[:4000].lower()

    def mentions(self, pattern: str) -> bool:
        return re.search(pattern, self._words) is not None

    def numbers(self, pattern: str) -> list[int]:
        """The digits that `pattern` captures, in whichever group, wherever it matches."""
        return [int(found[found.lastindex or 0][:9]) for found in re.finditer(pattern, self._words)]

    @property
    def is_about_the_request(self) -> bool:
        """Whether the body was refused, as opposed to a failure of access, rate or the server."""
        return not self._is_transient and self.status not in (401, 402, 403, 429)

    @property
    def is_about_reasoning(self) -> bool:
        """Signed reasoning is refused once the turns, tools or account before it have changed."""
        return self.status not in (401, 403) and self.mentions(_STALE)

    def explain(self, sent: Sent) -> ModelError:
        said = _quote(self.said, sent.secrets)
        return (
            self._limit_reached()
            or self._filtered(said)
            or self._access_refused(said, sent.key_advice)
            or self._too_large(said, sent)
            or self._file_refused(said, sent)
            or self._by_status(said)
        )

    def _limit_reached(self) -> ModelError | None:
        """None of these is quoted, since they name the account."""
        if self.status == 402 or self.mentions(_QUOTA):
            return ModelError(
                "The model's account is out of credit or quota. Raise it with the provider.",
                code="quota_spent",
            )
        if self.mentions(_OVER_THE_RATE):
            return ContextOverflowError(
                "The conversation has more tokens than the model's account may send in a minute. "
                "Shorten it, or raise that limit with the provider."
            )
        if self.status == 429 or (self.status != 413 and self.mentions(_RATE)):
            wait = f"in {self.retry_after:.0f} s" if self.retry_after else "shortly"
            return ModelError(
                f"The model's provider is limiting the rate of requests. Try again {wait}.",
                code="model_rate_limited",
                retryable=True,
            )
        return None

    def _filtered(self, said: str) -> ModelError | None:
        if self.mentions("tool_use_failed"):
            return bad_output(said)
        if self.status == 401 or self.status > 500 or not self.mentions(_POLICY):
            return None
        return refusal() if self.mentions(_OF_THE_OUTPUT) else filtered()

    def _access_refused(self, said: str, key_advice: str) -> ModelError | None:
        if self.status == 401 or self.mentions(_KEY):
            # Not quoted: these answers repeat parts of the key.
            return ModelError(
                f"The model's provider refused the credentials. {key_advice}", code="wrong_key"
            )
        if self.status != 403:
            return None
        message = f"The model's provider denied access.{said or f' {key_advice}'}"
        # Only the deployer can mend this, and they may not be the one who is told.
        logger.warning("%s", message)
        return ModelError(message, code="access_denied")

    def _too_large(self, said: str, sent: Sent) -> ModelError | None:
        if self.status == 413 and not self.mentions(_OVERFLOW):
            if sum(len(file.url) for file in sent.files) * 2 > len(to_json(sent.body)):
                return AttachmentRejectedError(
                    "The attached files are too large for the model's provider.",
                    url=max((file.url for file in sent.files), key=len),
                )
            return ContextOverflowError("The conversation is too large for the model's provider.")
        if self.mentions(_OVERFLOW) or (not self._is_transient and self.mentions(_TOO_MUCH)):
            return ContextOverflowError(f"The conversation is too long for the model.{said}")
        return None

    def _file_refused(self, said: str, sent: Sent) -> ModelError | None:
        is_lasting = not self._is_transient or (self.status == 500 and self.mentions(_NEVER_READ))
        if not (sent.files and is_lasting and self.mentions(_FILE)):
            return None
        return AttachmentRejectedError(
            f"The model can't read an attached file.{said}", url=self._file_at_fault(sent)
        )

    def _file_at_fault(self, sent: Sent) -> str | None:
        """The only file, or the one that the vendor names by its link or its place in the body."""
        urls = {file.url for file in sent.files}
        named = self.said
        if place := re.search(_PLACE, self._words):
            with suppress(LookupError):
                turn = sent.body[place[1]][int(place[2])]
                named = to_json(turn["content"][int(place[3])]).decode()
        if len(urls) > 1:
            urls = {url for url in urls if url.rpartition(";base64,")[2] in named}
        return urls.pop() if len(urls) == 1 else None

    @property
    def _is_transient(self) -> bool:
        status = self.status
        return status >= 500 or status in (408, 409, 424) or (not status and self.mentions(_BUSY))

    def _by_status(self, said: str) -> ModelError:
        if self._is_transient:
            return ModelError(
                f"The model's provider is failing or overloaded. Try again shortly.{said}",
                code="model_unavailable",
                retryable=True,
            )
        if self.status in (404, 405) or 300 <= self.status < 400:
            return ModelError(
                f"The model was not found (HTTP {self.status}). Check its name and base URL.{said}",
                code="model_not_found",
            )
        return RequestRefusedError(f"The model's provider turned the request down.{said}")


def filtered() -> ModelError:
    return ContentRefusedError("The model's provider refused the content. Rephrase the request.")


def refusal(words: str = "") -> ModelError:
    said = f" It said: {well_formed(words)[:400]}" if words else ""
    return ModelError(f"The model declined to answer. Rephrase the request.{said}", code="refusal")


def bad_output(detail: str = "") -> ModelError:
    return ModelError(
        f"The model wrote an answer or a call that its provider threw out. Try again.{detail}",
        code="bad_model_output",
        retryable=True,
    )


def malformed() -> ModelError:
    return ModelError(
        "The model's answer was not in its provider's format. Check the provider and base URL.",
        code="malformed_stream",
    )


def endless() -> ModelError:
    return ModelError(
        "The model's provider kept sending without finishing its answer. Try again.",
        code="endless_stream",
        retryable=True,
    )


def _error(body: Any) -> Any:
    while isinstance(body, list) and body:
        body = body[0]
    return body.get("error") or body if isinstance(body, dict) else body


def _without_output(body: Any) -> Any:
    """The error's own fields. Others may repeat the prompt or the model's words."""
    error = _error(body)
    if not isinstance(error, dict):
        return error
    metadata = error.get("metadata")
    wrapped = metadata.get("raw") if isinstance(metadata, dict) else None
    return [error.get("type"), error.get("code"), error.get("param"), _said(body), wrapped]


def _said(body: Any) -> str:
    error = _error(body)
    if isinstance(error, dict):
        names = ("message", "Message", "detail", "type")
        error = next(filter(None, map(error.get, names)), None)
    return str(error or "")


def _status(body: Any) -> int:
    error = _error(body)
    found = (error.get("status_code") or error.get("code")) if isinstance(error, dict) else None
    return found if isinstance(found, int) and 400 <= found < 600 else 0


def _quote(said: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        # Anything shorter is a stand-in such as `none`, which ordinary words would match.
        if len(secret) >= 8:
            said = said.replace(secret, "[hidden]")
            said = re.sub(rf"{re.escape(secret[:8])}\S*", "[hidden]", said)
    said = re.sub(_PRIVATE, "[hidden]", " ".join(well_formed(said).split())[:1000])[:400]
    return f" The provider said: {said}" if said and not said.startswith("<") else ""
