"""An app whose routes do what a Lambda entry has to cope with."""

import asyncio
import os
from contextvars import Context

from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from sayso import invocation
from sayso.platforms.aws_lambda import LambdaHandler

if os.environ.get("TOY_BROKEN"):
    raise ValueError("hunter2")

saved = []


async def facts(request):
    left = invocation.current().deadline - asyncio.get_running_loop().time()
    return JSONResponse({"left": left, "saved": saved, "loop": id(asyncio.get_running_loop())})


async def echo(request):
    response = Response(await request.body(), headers={"x-query": request.url.query})
    response.set_cookie("a", "1")
    response.set_cookie("b", "2")
    return response


async def empty(request):
    return Response(status_code=int(request.query_params["status"]))


async def breaks(request):
    async def body():
        yield request.query_params["after"]
        raise ValueError("hunter2")

    return StreamingResponse(body())


async def saves(request):
    async def save():
        await asyncio.sleep(0.1)
        saved.append(request.query_params["name"])

    async def body():
        for _ in range(5):
            yield "."
            await asyncio.sleep(0.005)

    invocation.current().spawn(save(), Context())
    return StreamingResponse(body())


routes = [facts, echo, empty, breaks, saves]
app = Starlette(routes=[Route(f"/{r.__name__}", r, methods=["GET", "POST"]) for r in routes])
handler = LambdaHandler(app)
patient = LambdaHandler(app, gateway_timeout=120)
