"""/v1: the agent as a model, for OpenAI's SDKs."""

from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from sayso.errors import NotFoundError
from sayso.threads import Threads
from sayso.web.bodies import answer
from sayso.web.site import parameter, signed_in


async def completions(request: Request) -> Response:
    threads, principal = await signed_in(request)
    from sayso.web.completions import complete

    return await complete(request, threads, principal)


async def models(request: Request) -> Response:
    threads, _ = await signed_in(request)
    return answer({"object": "list", "data": [_model(threads)]})


async def model(request: Request) -> Response:
    threads, _ = await signed_in(request)
    if parameter(request) != threads.config.app:
        raise NotFoundError(f"The one model here is {threads.config.app!r}.")
    return answer(_model(threads))


def _model(threads: Threads) -> dict[str, Any]:
    return {"id": threads.config.app, "object": "model", "created": 0, "owned_by": "sayso"}


routes = [
    Route("/v1/chat/completions", completions, methods=["POST"]),
    Route("/v1/models", models),
    Route("/v1/models/{id}", model),
]
