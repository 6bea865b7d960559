"""What an OpenAI client posts. Its history is context, and only the end of it asks for anything."""

import json
import mimetypes
from collections.abc import Container, Iterable, Iterator, Mapping
from hashlib import blake2b
from itertools import takewhile
from typing import Any, Literal, NamedTuple

from sayso.conversation.attachments import is_data_url
from sayso.data import plain
from sayso.errors import BadRequestError
from sayso.messages import FilePart, Message, TextPart
from sayso.protocols import fields
from sayso.protocols.attachments import MAX_FILES, attachment, check_count
from sayso.protocols.openai.asides import references_in
from sayso.protocols.openai.hooks import APPROVAL, QUESTION
from sayso.protocols.openai.parameters import check_parameters

MAX_ITEMS = 10_000
MAX_FILES_IN_ALL = 1_000

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_TRANSPORT = ("stream", "stream_options")
#: Stands for a part of an earlier message that can't be taken.
_LEFT_OUT = TextPart(text="[An attachment was left out here, because it can't be read.]")

Parts = tuple[TextPart | FilePart, ...]


class CompletionRequest(NamedTuple):
    #: The user's messages and the assistant's text. Nothing else in a client's history is trusted.
    said: list[tuple[Literal["user", "assistant"], Parts]]
    #: How many of them the user sent in a row, at the very end.
    unanswered: int
    #: The contents of the `tool` messages that the request ends in, by call id.
    answers: dict[str, str]
    #: The id of every call and wait that the history names, newest first. They point to a thread.
    call_ids: list[str]
    #: The names in `tools`, other than Sayso's own two.
    tools: list[str]
    conversation_id: str | None
    stream: bool
    include_usage: bool
    #: The same for requests that ask the same, streamed or not.
    digest: str
    #: The body's values for `own_fields`.
    extra: dict[str, Any]
    #: What was ignored or left out, for the caller.
    notices: list[str]

    @property
    def messages(self) -> list[Message]:
        """Made when asked for, since a stored thread has no use for them."""
        return [Message(role=role, parts=parts) for role, parts in self.said]


def parse_request(
    body: Mapping[str, Any], own_fields: Container[str] = (), *, answers_in_json: bool = False
) -> CompletionRequest:
    """`own_fields` are the app's, beside OpenAI's. Raises BadRequestError, naming the cause."""
    theirs = {name: value for name, value in body.items() if name not in own_fields}
    ignored = check_parameters(theirs, answers_in_json=answers_in_json)
    posted = [m for m in _objects(body, "messages") if _role(m) not in ("system", "developer")]
    if not posted or posted[-1]["role"] not in ("user", "tool"):
        raise BadRequestError("`messages` must end in a `user` message, or in `tool` messages.")
    counts = (_count_files(m) for m in posted if m["role"] == "user")
    check_count(sum(n for n in counts if n <= MAX_FILES), MAX_FILES_IN_ALL, "request")
    refusals: dict[str, None] = {}
    said = [
        (m["role"], _content(m) if m is posted[-1] else _old_content(m, refusals))
        for m in posted
        if m["role"] in ("user", "assistant")
    ]
    in_a_row = len(_last(posted, "user"))
    if in_a_row and not said[-1][1]:
        raise BadRequestError("The message is empty. Send some text or a file.", code="empty")
    asked = _canonical(body)
    names = map(_tool_name, _objects(body, "tools"))
    return CompletionRequest(
        said=[(role, parts) for role, parts in said if parts],
        unanswered=sum(bool(parts) for _, parts in said[len(said) - in_a_row :]),
        answers=_answers(posted),
        call_ids=list(dict.fromkeys(id for m in reversed(posted) for id in _call_ids(m))),
        tools=[name for name in names if name not in (APPROVAL, QUESTION)],
        conversation_id=fields.optional_text(
            _object(body, "metadata"), "conversation_id", "`metadata`"
        ),
        stream=_flag(body, "stream"),
        include_usage=_flag(_object(body, "stream_options"), "include_usage"),
        digest=blake2b(asked.encode(), digest_size=16).hexdigest(),
        extra={name: value for name, value in body.items() if name in own_fields},
        notices=[*ignored, *list(refusals)[-20:]],
    )


def _canonical(body: Mapping[str, Any]) -> str:
    """The request as sorted JSON, without how it is sent and which thread it names."""
    metadata = {k: v for k, v in _object(body, "metadata").items() if k != "conversation_id"}
    asked = {k: v for k, v in body.items() if k not in _TRANSPORT}
    try:
        return json.dumps({**asked, "metadata": metadata}, sort_keys=True)
    except RecursionError:
        raise BadRequestError("The body is nested too deeply.") from None


def _role(message: Mapping[str, Any]) -> str:
    if message.get("role") not in _ROLES:
        raise BadRequestError(f"A message's `role` is one of: {', '.join(_ROLES)}.")
    return str(message["role"])


def _last(posted: list[dict[str, Any]], role: str) -> list[dict[str, Any]]:
    return list(takewhile(lambda message: message["role"] == role, reversed(posted)))[::-1]


def _answers(posted: list[dict[str, Any]]) -> dict[str, str]:
    answers: dict[str, str] = {}
    for message in _last(posted, "tool"):
        id = fields.text(message, "tool_call_id", "a `tool` message").strip()
        content = "".join([part.text for part in _content(message) if part.type == "text"])
        if answers.setdefault(id, content) != content:
            raise BadRequestError(f"The call {id[:80]!r} has two answers. Send one.")
    return answers


def _call_ids(message: Mapping[str, Any]) -> Iterator[str]:
    named = [message.get("tool_call_id"), *(c.get("id") for c in _objects(message, "tool_calls"))]
    if message["role"] == "assistant":
        named += awaited if isinstance(awaited := message.get("waiting_for"), list) else []
        texts = (part.text for part in _old_content(message, {}) if part.type == "text")
        named += [id for text in texts for id in reversed(references_in(text))]
    return (plain(id.strip()) for id in named if isinstance(id, str))


def _content(message: Mapping[str, Any]) -> Parts:
    check_count(_count_files(message))
    return _without_blanks(_part(part, message["role"]) for part in _given_parts(message))


def _old_content(message: Mapping[str, Any], refusals: dict[str, None]) -> Parts:
    """An earlier message, less its bad parts. Clients keep posting a message that was refused."""
    parts, files = [], _count_files(message)
    for part in _given_parts(message):
        try:
            check_count(files if _is_file(part) else 0)
            parts.append(_part(part, message["role"]))
        except BadRequestError as error:
            if message["role"] == "user":
                parts.append(_LEFT_OUT)
                refusals[f"An earlier attachment was left out. {error.message}"] = None
    return _without_blanks(parts)


def _count_files(message: Mapping[str, Any]) -> int:
    return sum(map(_is_file, _given_parts(message)))


def _is_file(part: Mapping[str, Any]) -> bool:
    return part.get("type") in ("image_url", "file")


def _given_parts(message: Mapping[str, Any]) -> list[dict[str, Any]]:
    if isinstance(text := message.get("content"), str):
        return [{"type": "text", "text": text}]
    return _objects(message, "content", "a string, or ")


def _without_blanks(parts: Iterable[TextPart | FilePart]) -> Parts:
    return tuple(part for part in parts if part.type == "file" or part.text.strip())


def _part(part: Mapping[str, Any], role: str) -> TextPart | FilePart:
    kind = fields.text(part, "type", "a content part")
    if kind in ("text", "refusal"):
        return TextPart(text=fields.text(part, kind, f"a {kind} part"))
    if kind == "image_url" and role == "user":
        url = fields.text(_object(part, kind), "url", "`image_url`").strip()
        if is_data_url(url):
            return attachment(url)
        if url.startswith("/"):
            raise BadRequestError("An `image_url` is a data: URL or an https address.")
        # An address comes with no type. The provider that fetches it finds out which image it is.
        guess = mimetypes.types_map.get("." + url.partition("?")[0].rpartition(".")[2].lower(), "")
        return attachment(url, guess if guess.startswith("image/") else "image/jpeg")
    if kind == "file" and role == "user":
        file = _object(part, kind)
        content = fields.text(file, "file_data", "`file` (a `file_id` can't be read here)").strip()
        url = content if is_data_url(content) else f"data:;base64,{content}"
        return attachment(url, filename=fields.optional_text(file, "filename", "`file`"))
    raise BadRequestError(
        f"Unsupported content type {kind[:80]!r}. A message takes text, and a user's also "
        "image_url and file.",
        code="bad_part",
    )


def _tool_name(tool: Mapping[str, Any]) -> str:
    return fields.text(_object(tool, "function"), "name", "the `function` of each of `tools`")


def _objects(holder: Mapping[str, Any], field: str, otherwise: str = "") -> list[dict[str, Any]]:
    items = [] if holder.get(field) is None else holder[field]
    is_list = isinstance(items, list) and len(items) <= MAX_ITEMS
    if not (is_list and all(isinstance(item, dict) for item in items)):
        raise BadRequestError(
            f"`{field}` must be {otherwise}a list of up to {MAX_ITEMS:,} objects."
        )
    return list(items)


def _object(holder: Mapping[str, Any], field: str) -> dict[str, Any]:
    if not isinstance(value := holder.get(field), dict | None):
        raise BadRequestError(f"`{field}` must be an object.")
    return value or {}


def _flag(holder: Mapping[str, Any], field: str) -> bool:
    if not isinstance(value := holder.get(field), bool | None):
        raise BadRequestError(f"`{field}` must be true or false.")
    return bool(value)
