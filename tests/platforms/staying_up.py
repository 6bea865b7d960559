"""An app for a server that stays up, alone and mounted. What happens becomes a line in a file."""

import asyncio
import os
import time
from pathlib import Path
from types import SimpleNamespace

from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Mount, Route

import sayso as ai
from tests.support.chat import by_header
from tests.support.desk import follow_script

FOLDER = Path(os.environ["DESK_FOLDER"])
VERSION = os.environ.get("DESK_VERSION", "1")
ai.ids.time = SimpleNamespace(time=lambda: time.time() + float(os.environ.get("DESK_AHEAD", 0)))


def note(thread_id, what):
    with (FOLDER / thread_id).open("a") as file:
        file.write(f"{what}\n")


def rule(arguments, ctx):
    return ai.Approval(expires_in=arguments["expires_in"])


@ai.tool(require_approval=rule)
async def refund(ctx: ai.ToolContext, expires_in: float | None = None, takes: float = 0):
    note(ctx.thread_id, "refund")
    await asyncio.sleep(takes)


@ai.tool(reentrant=True)
async def remind(seconds: float, ctx: ai.ToolContext):
    await ctx.sleep(seconds)
    note(ctx.thread_id, f"reminded by {VERSION}")


async def on_notice(notice):
    note(notice.thread_id, notice.type)


async def vote(request):
    """As a chat button does."""
    await app.threads.decide(
        ai.Principal("ann"), request.path_params["id"], granted=True, drive=False
    )
    return Response()


model = ai.testing.ScriptedModel(follow_script)
app = ai.create_app(
    ai.Agent([refund, remind]), model=model, authenticate=by_header, on_notice=on_notice
)
button = Route("/vote/{id}", vote, methods=["POST"])
app.router.routes.append(button)
site = Starlette(routes=[button, Mount("/desk", app)])
site_that_tells = Starlette(routes=site.routes, lifespan=lambda _: app.running())
