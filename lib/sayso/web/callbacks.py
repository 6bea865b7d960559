"""/api/callbacks: where a service sends the result of a job. The token is its only sign-in."""

from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from sayso.data import MAX_HISTORY_VALUES, text_of
from sayso.protocols.fields import within_depth
from sayso.web.bodies import answer, read_json
from sayso.web.site import parameter, require_sign_in_settings, site


async def result(request: Request) -> Response:
    return await _complete(request, output=await _body(request))


async def error(request: Request) -> Response:
    return await _complete(request, error=text_of(await _body(request)))


async def _body(request: Request) -> Any:
    require_sign_in_settings(request)
    return within_depth(await read_json(request, MAX_HISTORY_VALUES))


async def _complete(request: Request, **outcome: Any) -> Response:
    is_first = await site(request).threads.complete(parameter(request, "token"), **outcome)
    return answer({"status": "stored" if is_first else "repeat"})


routes = [
    Route("/api/callbacks/{token}", result, methods=["POST"]),
    Route("/api/callbacks/{token}/error", error, methods=["POST"]),
]
