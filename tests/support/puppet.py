"""An app whose model does what the prompt spells out, for the clients to talk to.

A prompt is steps joined by `|`. In a step, `name:n` calls a tool, `name[prompt]` a sub-agent,
`~word` is reasoning, `...user` waits for a release, `!` fails once, `?` says what the model was
sent, and the rest is text. A later reply says "Report." and then does what a job's result says.
"""

import asyncio
import json
import re
from collections import defaultdict

from pydantic import BaseModel
from starlette.responses import JSONResponse
from starlette.routing import Route

import sayso as ai
from sayso import events
from sayso.errors import ModelError
from sayso.messages import Usage
from sayso.models import Model
from tests.support.chat import make_app
from tests.support.replies import last_reply

#: By user, the calls that ran. Each test is a user of its own.
ran = defaultdict(list)
#: By user.
held = defaultdict(asyncio.Event)
#: By user, the token of each job's callback.
tokens = defaultdict(dict)


def record(ctx, name, n):
    ran[ctx.principal.id].append(f"{name}:{n}")
    return f"{name} {n} done"


def plain_tool(name, seconds=0, **options):
    async def run(n: int, ctx: ai.ToolContext) -> str:
        result = record(ctx, name, n)
        await asyncio.sleep(seconds)
        return result

    run.__name__ = name
    return ai.tool(run, **options)


@ai.tool
async def hold(n: int, ctx: ai.ToolContext) -> str:
    result = record(ctx, "hold", n)
    await held[ctx.principal.id].wait()
    return result


@ai.tool(require_approval=True)
async def fail(n: int) -> str:
    raise ai.ToolError("The bank said no.")


@ai.tool(client=True)
async def locate(n: int) -> str:
    raise AssertionError("the client runs this")


def job_tool(name, **options):
    async def run(n: int, ctx: ai.ToolContext) -> ai.Later:
        record(ctx, name, n)
        tokens[ctx.principal.id][n] = ctx.callback.token
        return ai.Later()

    return ai.tool(run, name=name, **options)


@ai.tool(reentrant=True)
async def nap(n: int, ctx: ai.ToolContext) -> str:
    await ctx.sleep(n / 1000)
    return record(ctx, "nap", n)


class Colour(BaseModel):
    colour: str


@ai.tool(reentrant=True)
async def paint(n: int, ctx: ai.ToolContext) -> str:
    await ctx.once("primer", lambda: record(ctx, "primer", n))
    return (await ai.hook("colour", payload=Colour, metadata={"n": n})).colour


@ai.tool
async def show(n: int, ctx: ai.ToolContext) -> dict:
    ctx.emit(events.ProgressEvent(message="Looking", fraction=0.5))
    ctx.emit(events.SourceEvent(title="Guide", source_id="doc-1", index=1))
    ctx.emit(events.SourceEvent(title="Site", url="https://example.com/a", index=2))
    ctx.emit(events.FileEvent(url="data:image/png;base64,aGk=", media_type="image/png"))
    ctx.emit(events.DataEvent(data_type="weather", data=None, id="w"))
    await asyncio.sleep(n / 1000)
    ctx.emit(events.DataEvent(data_type="weather", data={"sky": "a\u2028b"}, id="w"))
    ctx.emit(events.SuggestionEvent(suggestions=["More?"]))
    ctx.emit(events.ProgressEvent(message="Found", fraction=1))
    return {"temp": "15C"}


class Puppet(Model):
    id = "puppet:test"

    def __init__(self):
        self._failed = set()

    async def generate(self, request, draft):
        prompt = next(m for m in reversed(request.messages) if m.is_prompt or m.reports)
        steps = [m for m in last_reply(request.messages) if m.role == "assistant"]
        done = sum(step.finish_reason != "interrupted" for step in steps)
        script = report(prompt, request) if prompt.reports else prompt.text
        for word in filter(None, split([*split(script, "|"), "Done."][done], " ")):
            await self._act(word, prompt, request, draft)
        draft.usage, draft.finish_reason = Usage(input_tokens=10, output_tokens=3), "stop"

    async def _act(self, word, prompt, request, draft):
        name, is_call, n = word.partition(":")
        if delegated := re.fullmatch(r"(\w+)\[(.*)\]", word):
            draft.arguments(draft.call(delegated[1], "call_0"), json.dumps({"task": delegated[2]}))
        elif is_call and not word.startswith("{"):
            draft.arguments(draft.call(name, "call_0"), f'{{"n": {n}}}')
        elif word.startswith("~"):
            draft.reasoning(word[1:])
        elif word.startswith("..."):
            await held[word[3:]].wait()
        elif word == "?":
            draft.text(json.dumps({"instructions": request.instructions, "sent": sent(request)}))
        elif word != "!":
            draft.text(f"{word} ")
        elif (prompt.id, prompt.created_at) not in self._failed:
            self._failed.add((prompt.id, prompt.created_at))
            raise ModelError("The model is down.", retryable=True)


def split(text, separator):
    """But not within brackets."""
    pieces, depth = [""], 0
    for letter in text:
        depth += (letter == "[") - (letter == "]")
        if letter == separator and not depth:
            pieces.append("")
        else:
            pieces[-1] += letter
    return pieces


def report(note, request):
    calls = (call for m in request.messages for call in m.calls if call.id in note.reports)
    return " ".join(["Report.", *(call.result.output for call in calls if call.expects_callback)])


def sent(request):
    return [
        [m.role, m.text, *(f"{c.name} {c.result.status} {c.result.text}" for c in m.calls)]
        for m in request.messages
    ]


async def control(request):
    """GET lists the user's calls that ran, and POST releases what is held for them."""
    user = request.path_params["user"]
    if request.method == "POST":
        held[user].set()
    return JSONResponse(ran[user])


async def jobs(request):
    return JSONResponse(tokens[request.path_params["user"]])


tools = [
    *(hold, fail, locate, paint, show, nap),
    plain_tool("look"),
    plain_tool("work", seconds=0.4, timeout=1),
    plain_tool("hang", seconds=5, timeout=0.01),
    plain_tool("pay", require_approval=True),
    plain_tool("okay", require_approval=ai.Approval(guests=True)),
    plain_tool("wire", require_approval=ai.Approval(role="finance", details={"to": "Bo"})),
    plain_tool("pair", require_approval=ai.Approval(count=2)),
    plain_tool("hurry", require_approval=ai.Approval(expires_in=0.001)),
    job_tool("job"),
    job_tool("deploy", require_approval=True),
]
teller = ai.Agent(tools=tools).as_tool("teller", "Serves a customer.")
office = ai.Agent(tools=[*tools, teller])
agent = ai.Agent(
    instructions="Be brief.",
    tools=[
        *tools,
        office.as_tool("clerk", "Does the paperwork."),
        office.as_tool("lawyer", "Is expensive.", require_approval=True),
    ],
)


def make(**options):
    app = make_app(agent, Puppet(), **options)
    app.router.routes.insert(0, Route("/desk/{user}", control, methods=["GET", "POST"]))
    app.router.routes.insert(0, Route("/desk/{user}/jobs", jobs))
    return app


def __getattr__(name):
    if name != "app":
        raise AttributeError(name)
    return make()
