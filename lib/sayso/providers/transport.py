"""The one place where a model is called: the POST, and when it is sent again."""

import asyncio
import random
import re
from abc import abstractmethod
from typing import ClassVar
from urllib.parse import SplitResult

import httpcore
from pydantic_core import to_json

from sayso import invocation
from sayso.conversation.draft import Draft
from sayso.errors import ModelError, logger
from sayso.models import Model, ModelRequest, ModelSettings
from sayso.net.connections import close_idle
from sayso.providers.concessions import Concessions
from sayso.providers.decoding import Decoder
from sayso.providers.exchange import Exchange
from sayso.providers.failures import Rejection, Sent
from sayso.providers.history import Json, binary_files, without_reasoning
from sayso.providers.settings import Access, find_headers

ATTEMPTS = 3
FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 30
#: How long a server may take to begin its response while another model could take the step.
FALLBACK_SECONDS = 60
_NO_SETTINGS = ModelSettings.model_construct()


class _Refused(Exception):
    """A Rejection that came before any output, and the error that it stands for."""


class HttpModel(Model):
    """A provider says where to send what, and how to read the answer. This does the rest."""

    decoder: ClassVar[type[Decoder]]
    #: What to do when the credentials are refused.
    key_advice: ClassVar[str]
    #: The vendor's own variable for extra headers, if it has one.
    headers_variable: ClassVar[str | None] = None
    key = ""

    def __init__(self, provider: str, name: str, url: SplitResult, access: Access) -> None:
        self.id = f"{provider}:{name}"
        self.name = name
        self.url = url
        self.host = url.hostname or ""
        self.timeout = access.timeout
        self.own_headers = find_headers(access, self.headers_variable)
        self._concessions = Concessions(simplest=bool(re.search(r"gemini|\bnova", name.lower())))
        self._target = httpcore.URL(url.geturl())
        self.headers = {
            "host": url.netloc,
            "content-type": "application/json",
            "accept-encoding": "identity",
            "user-agent": "sayso",
        }

    @abstractmethod
    def build(self, request: ModelRequest, settings: ModelSettings) -> Json:
        """The request's body, in the vendor's format."""

    async def credentials(self, body: bytes) -> dict[str, str]:
        """The headers that prove who is asking. Their values are kept out of errors."""
        return {"authorization": f"Bearer {self.key}"} if self.key else {}

    def body(self, request: ModelRequest, concessions: Concessions | None = None) -> Json:
        request = (concessions or self._concessions).applied(request)
        settings = request.settings or _NO_SETTINGS
        body = self.build(request, settings)
        return _merged(body, settings.extra) if settings.extra else body

    async def generate(self, request: ModelRequest, draft: Draft) -> None:
        """Ask, and ask again without whatever the model refuses and the step can do without."""
        concessions = self._concessions
        while True:
            body = self.body(request, concessions)
            try:
                await self._post(request, body, draft)
                break
            except _Refused as refused:
                rejection, error = refused.args
            if (
                rejection.is_about_reasoning
                and self.body(bare := without_reasoning(request), concessions) != body
            ):
                request = bare
            elif more := concessions.after(rejection, request):
                concessions = more
            else:
                raise error
            draft.restart()
        self._keep(concessions)

    def _keep(self, concessions: Concessions) -> None:
        """These led to an answer, so later steps begin with them."""
        known = self._concessions
        if new := concessions.made - known.made:
            told = "; ".join(sorted(each.told for each in new))
            logger.warning("%s refused part of a request. From now on, %s.", self.id, told)
            limit = concessions.output_limit or known.output_limit
            self._concessions = known._replace(made=known.made | new, output_limit=limit)

    async def _post(self, request: ModelRequest, body: Json, draft: Draft) -> None:
        """Send one body, and again after a passing failure."""
        content = to_json(body)
        for attempt in range(1, ATTEMPTS + 1):
            credentials = await self.credentials(content)
            wait = FIRST_WAIT_SECONDS * 2 ** (attempt - 1) * random.uniform(0.75, 1)
            try:
                return await self._attempt(content, credentials, draft, request.has_fallback)
            except Rejection as rejection:
                wait = wait if rejection.retry_after is None else rejection.retry_after
                secrets = " ".join([*credentials.values(), *self.own_headers.values()]).split()
                error = rejection.explain(
                    Sent(body, binary_files(request), secrets, self.key_advice)
                )
                if not draft.events and (rejection.is_about_reasoning or not error.retryable):
                    raise _Refused(rejection, error) from None
            except ModelError as failure:
                error = failure
            # After a stall, the caller has already waited as long as they allowed.
            stalled = error.code in ("model_timeout", "endless_stream")
            if not error.retryable or stalled or draft.events:
                break
            if attempt == ATTEMPTS or request.has_fallback or not _has_time(wait):
                break
            draft.restart()
            await asyncio.sleep(wait)
        raise error

    async def aclose(self) -> None:
        await close_idle(self._target)

    async def _attempt(
        self, body: bytes, credentials: dict[str, str], draft: Draft, has_fallback: bool
    ) -> None:
        length = {"content-length": str(len(body))}
        headers = {**self.headers, **credentials, **self.own_headers, **length}
        post = httpcore.Request(b"POST", self._target, headers=[*headers.items()], content=body)
        to_answer = min(self.timeout, FALLBACK_SECONDS) if has_fallback else self.timeout
        await Exchange(self.decoder(draft), self.timeout, to_answer).run(post)


def _has_time(wait: float) -> bool:
    call = invocation.current()
    if call and call.deadline is not None:
        return wait <= min(LONGEST_WAIT_SECONDS, call.deadline - asyncio.get_running_loop().time())
    return wait <= LONGEST_WAIT_SECONDS


def _merged(body: Json, extra: Json) -> Json:
    """`body` with a vendor's own fields: objects merge, lists join, and None removes a field."""
    body = dict(body)
    for name, value in extra.items():
        ours = body.get(name)
        if value is None:
            body.pop(name, None)
        elif isinstance(ours, dict) and isinstance(value, dict):
            body[name] = _merged(ours, value)
        elif isinstance(ours, list) and isinstance(value, list):
            body[name] = ours + value
        else:
            body[name] = value
    return body
