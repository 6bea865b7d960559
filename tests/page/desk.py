"""The app that the browser tests drive. Its model does whatever the user's message spells out."""

import asyncio
import json
import logging
import os
from collections import Counter
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, field_validator
from starlette.applications import Starlette
from starlette.responses import HTMLResponse, JSONResponse
from starlette.routing import Mount, Route

import sayso as ai
from sayso.errors import ModelError
from sayso.messages import Usage
from sayso.models import Model
from tests.support.replies import last_reply

logging.disable(logging.INFO)

#: The arguments of every call that ran, by thread.
ran = {}
gates = {}
attempts = Counter()


def record(ctx, **arguments):
    ran.setdefault(ctx.thread_id, []).append(arguments)


def gate(name):
    return gates.setdefault(name, asyncio.Event())


@ai.tool
async def echo(value: Any) -> Any:
    """Give a value back."""
    return value


@ai.tool(require_approval=ai.Approval(details={"account": "Household"}))
async def pay(to: str, amount: Annotated[float, Field(gt=0)], ctx: ai.ToolContext) -> str:
    """Pay someone."""
    record(ctx, to=to, amount=amount)
    return f"Paid {to} {amount:g}."


@ai.tool(require_approval=True)
async def keep(number: int, value: Any, note: str, ctx: ai.ToolContext) -> Any:
    """Keep <b>any</b> value."""
    record(ctx, number=number, value=value, note=note)
    return value


@ai.tool(require_approval=ai.Approval(role="finance", count=2, expires_in=3600))
async def wire(amount: int, ctx: ai.ToolContext) -> str:
    """Wire a large sum."""
    record(ctx, amount=amount)
    return f"Wired {amount}."


@ai.tool(require_approval=ai.Approval(expires_in=0.5))
async def hurry() -> str:
    """Must be approved at once."""
    return "In time."


@ai.tool(require_approval=True, timeout=0.1)
async def hang() -> None:
    """Never ends."""
    await asyncio.Event().wait()


class Delivery(BaseModel):
    """How should it be delivered?"""

    speed: Literal["standard", "express"]
    floor: int = Field(ge=0, description="0 is the ground floor.")
    is_gift: bool = False
    note: str | None = None


@ai.tool(reentrant=True)
async def ship(ctx: ai.ToolContext) -> str:
    """Ship a parcel."""
    delivery = await ai.hook("delivery", payload=Delivery, metadata={"parcel": "Blue kettle"})
    record(ctx, **dict(delivery))
    return "Shipped."


class Guest(BaseModel):
    name: str
    age: int | None = None


class Booking(BaseModel):
    """What should be booked?"""

    day: date
    starts_at: datetime
    doors_open: time
    length: timedelta
    deposit: Decimal = Field(gt=0)
    room: Literal["main_hall", "roof"]
    extras: list[Literal["cake", "live_music"]] = []
    guests: list[Guest]
    host: Guest | None = None
    labels: dict[str, int] = {}
    postcode: str = Field(pattern=r"^\d{4}$")

    @field_validator("day")
    @classmethod
    def on_a_weekday(cls, day):
        if day.weekday() > 4:
            raise ValueError("We are closed at weekends")
        return day


@ai.tool(reentrant=True)
async def book(ctx: ai.ToolContext) -> str:
    """Book a room."""
    booking = await ai.hook("booking", payload=Booking)
    record(ctx, **booking.model_dump(mode="json"))
    return "Booked."


@ai.tool(require_approval=ai.Approval(role="finance", count=3))
async def tag(labels: dict[str, str], ctx: ai.ToolContext, note: str = "") -> str:
    """Label an account."""
    record(ctx, labels=labels, note=note)
    return "Tagged."


@ai.tool
async def count(ctx: ai.ToolContext, wait: str = "") -> str:
    """Run unasked, perhaps until the test lets it go on."""
    record(ctx)
    if wait:
        await gate(wait).wait()
    return "Counted."


@ai.tool
async def research(ctx: ai.ToolContext) -> str:
    """Emit one of everything."""
    events = ai.events
    ctx.emit(events.ProgressEvent(message="Read 2 of 2 pages", fraction=1))
    ctx.emit(events.SourceEvent(title="Returns policy", index=1, url="https://shop.test/returns"))
    ctx.emit(events.SourceEvent(title="Trap", index=2, url="javascript:window.hacked=1"))
    ctx.emit(events.FileEvent(url="https://shop.test/chart.png", media_type="image/png"))
    ctx.emit(events.DataEvent(data_type="stock", data={"kettles": 7}))
    ctx.emit(events.DataEvent(data_type="notice", data={"message": "Prices are from yesterday."}))
    ctx.emit(events.SuggestionEvent(suggestions=["Tell me more"]))
    return "Found it."


@ai.tool
async def dump(size: int = 300_000) -> str:
    """Return too much to show."""
    return "x" * size + "end"


@ai.tool(timeout=2.5)
async def nap() -> str:
    """Take so long that a second call no longer fits a short invocation."""
    await asyncio.sleep(1)
    return "Rested."


@ai.tool(
    require_approval=ai.Approval(remember=ai.Remember(vary=["to"], total={"amount": 50}, uses=5))
)
async def tip(to: str, amount: float, ctx: ai.ToolContext, currency: str = "EUR") -> str:
    """Give a tip."""
    record(ctx, to=to, amount=amount)
    return f"Tipped {to} {amount:g}."


@ai.tool(require_approval=True)
async def deploy(ctx: ai.ToolContext) -> ai.Later:
    """Start a job whose result comes by callback."""
    record(ctx, token=ctx.callback.token)
    return ai.Later()


@ai.tool(require_approval=ai.Approval(role="finance"))
async def reconcile(wait: str) -> str:
    """Run until the test lets it go on."""
    await gate(wait).wait()
    return "Reconciled."


@ai.tool(reentrant=True)
async def snooze(seconds: float, ctx: ai.ToolContext) -> str:
    """Sleep, holding no instance."""
    await ctx.sleep(seconds)
    return "Awake."


@ai.tool(reentrant=True)
async def consult(ctx: ai.ToolContext) -> str:
    """Put a question to a role."""
    delivery = await ai.hook("delivery", payload=Delivery, role="finance")
    record(ctx, speed=delivery.speed)
    return "Consulted."


class Puppet(Model):
    """A message that is JSON is a list of steps, each a list of moves. Any other is echoed."""

    id = "puppet"

    async def generate(self, request, draft):
        prompt = next(m for m in reversed(request.messages) if m.is_prompt or m.reports)
        done = sum(bool(step.calls) for step in last_reply(request.messages))
        if prompt.reports:
            moves = ["Here is the news."]
        elif prompt.text.startswith("[["):
            moves = [*json.loads(prompt.text), ["All done."]][done]
        else:
            files = [part.media_type for part in prompt.parts if part.type == "file"]
            moves = [" ".join(["You said:", prompt.text, *files])]
        for move in moves:
            await self._make(move, draft, prompt.id)
        draft.finish_reason, draft.usage = "stop", Usage(input_tokens=100, output_tokens=20)

    async def _make(self, move, draft, prompt_id):
        match move:
            case str():
                draft.text(move)
            case {"think": thought}:
                draft.reasoning(thought)
            case {"wait": name}:
                await gate(name).wait()
            case {"repeat": tokens, "times": times, "pause": pause}:
                for token in tokens * times:
                    draft.text(token)
                    await asyncio.sleep(pause)
            case {"fail": message}:
                attempts[prompt_id] += 1
                if attempts[prompt_id] == 1:
                    raise ModelError(message)
            case [name, arguments]:
                draft.arguments(draft.call(name), json.dumps(arguments))


def by_cookie(request):
    """A deployer's own sign-in. A cookie or a token names `id`, or `id:role+role:tenant`."""
    token = request.headers.get("authorization", "").removeprefix("Bearer token-of-")
    name = token or request.cookies.get("user")
    if not name or " " in name:
        return None
    id, role, tenant = name.split(":") if ":" in name else (name, "user", None)
    return ai.Principal(id, role.split("+"), tenant=tenant)


async def calls(request):
    return JSONResponse(ran.get(request.path_params["thread"], []))


async def release(request):
    gate(request.path_params["name"]).set()
    return JSONResponse(None)


async def blank(request):
    return HTMLResponse("<!doctype html><title>Another page</title><div id=root></div>")


def create(**options):
    return ai.create_app(agent, model=Puppet(), **options)


tools = [echo, pay, keep, wire, hurry, hang, ship, book, tag, count, research, dump, nap]
tools += [tip, deploy, reconcile, snooze, consult]
helper = ai.Agent(tools=lambda ctx: tools).as_tool("helper", "Does what its task spells out.")
tools.append(helper)
agent = ai.Agent(tools=tools)
main, own = create(), create(name="own", authenticate=by_cookie)
branding = ai.Page(
    title="Acme <Help>",
    logo=Path(__file__).with_name("acme.svg"),
    css=":root {\r\n --accent: light-dark(rgb(30, 64, 175), #93c5fd) }/* </style> */",
    frame_ancestors=os.environ.get("DESK_HOST", ()),
)
branded = create(name="branded", page=branding)
hosted = create(name="hosted", page=branding, authenticate=by_cookie)
os.environ["SAYSO_TIME_BUDGET_SECONDS"] = "3.5"
hurried = create(name="hurried", authenticate=by_cookie)
del os.environ["SAYSO_TIME_BUDGET_SECONDS"]
keys = os.environ.pop("SAYSO_KEYS")
closed = create(name="closed")
os.environ["SAYSO_KEYS"] = keys

app = Starlette(
    routes=[
        Route("/test/ran/{thread}", calls),
        Route("/test/release/{name}", release),
        Route("/test/blank", blank),
        Mount("/own", own),
        Mount("/help/branded", branded),
        Mount("/hosted", hosted),
        Mount("/hurried", hurried),
        Mount("/closed", closed),
        Mount("", main),
    ]
)
