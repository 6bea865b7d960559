"""Reading JSON requests, and writing JSON answers and errors."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response

from sayso import errors
from sayso.data import MAX_DEPTH, MAX_VALUES, excess_in, invalid, parse_json
from sayso.errors import BadRequestError, SaysoError, TooLargeError
from sayso.protocols.fields import within_depth

MAX_BODY_BYTES = 4_000_000

PRIVATE = {"cache-control": "no-store", "x-content-type-options": "nosniff"}

Body = TypeVar("Body", bound=BaseModel)

#: An error has the status of the first of these classes that it belongs to.
_STATUSES: dict[type[SaysoError], int] = {
    errors.InvalidInputError: 422,
    errors.TooLargeError: 413,
    errors.BadRequestError: 400,
    errors.UnauthenticatedError: 401,
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.GoneError: 410,
    errors.ConflictError: 409,
    errors.RateLimitedError: 429,
    errors.MissingSettingError: 503,
    errors.UnavailableError: 503,
    errors.ModelError: 502,
    SaysoError: 500,
}


async def read_json(request: Request, max_values: int = MAX_VALUES) -> Any:
    """The body as it was sent. Pass what is used of it through `plain`."""
    body = await _read(request)
    if excess := excess_in(body, max_values):
        raise TooLargeError(f"The body holds {excess}. Send less.")
    try:
        return parse_json(body)
    except RecursionError:
        raise BadRequestError(f"The body is nested more than {MAX_DEPTH} levels deep.") from None
    except ValueError as error:
        raise BadRequestError(f"The body is not valid JSON: {error}.", code="bad_json") from None


async def read_object(request: Request, max_values: int = MAX_VALUES) -> dict[str, Any]:
    if not isinstance(parsed := await read_json(request, max_values), dict):
        raise BadRequestError("The body must be a JSON object.", code="bad_json")
    return parsed


async def read_model(request: Request, model: type[Body]) -> Body:
    parsed = await read_object(request)
    try:
        return model.model_validate(within_depth(parsed), strict=True)
    except ValidationError as error:
        raise BadRequestError(invalid("Invalid body", error).message) from None


async def refuse_body(request: Request) -> None:
    """For deletions: a body may be meant to narrow one, and so must not be ignored."""
    if (await _read(request)).strip() not in (b"", b"{}", b"null"):
        raise BadRequestError("This takes no body: it acts on all that its address names.")


async def _read(request: Request) -> bytes:
    declared = request.headers.get("content-length", "")
    is_too_large = declared.isdecimal() and float(declared) > MAX_BODY_BYTES
    body = bytearray()
    if not is_too_large:
        async for chunk in request.stream():
            body += chunk
            if is_too_large := len(body) > MAX_BODY_BYTES:
                break
    if is_too_large:
        raise TooLargeError(
            "The body is over 4 MB. Post the last message alone, as {id, message}, or attach less."
        )
    return bytes(body)


def answer(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(to_json(content), status, {**PRIVATE, **(headers or {})}, "application/json")


def status_of(error: SaysoError) -> int:
    return next(status for kind, status in _STATUSES.items() if isinstance(error, kind))


def refusal(error: SaysoError, status: int | None = None) -> Response:
    said: dict[str, Any] = {"code": error.code, "message": error.message}
    # OpenAI's SDKs would repeat a 409 or a 500 by themselves.
    headers = {} if error.retryable else {"x-should-retry": "false"}
    if isinstance(error, errors.InvalidInputError):
        said["fields"] = error.fields
    elif isinstance(error, errors.RateLimitedError):
        headers["retry-after"] = str(error.retry_after)
    elif isinstance(error, errors.UnavailableError):
        headers["retry-after"] = "1"
    elif isinstance(error, errors.UnauthenticatedError):
        headers["www-authenticate"] = "Bearer"
    return answer({"error": said}, status or status_of(error), headers)
