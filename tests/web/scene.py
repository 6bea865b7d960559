"""One thread that holds every kind of secret, each marked so that it can be found in a response."""

import asyncio
import base64
import json
import re

import sayso as ai
from sayso.errors import ModelError
from sayso.events import DataEvent, FileEvent, SourceEvent
from sayso.models import Model
from tests.support.chat import make_app
from tests.support.desk import Line, ok

THREAD = "order-7"
PADDING = "and so on " * 30_000


def mark(name):
    return f"secret_{name}_"


MIA, MAX = f"mia:finance+{mark('roles')}@acme", "max:finance@acme"


def text_file(name):
    content = base64.b64encode(f"{PADDING}{mark(name)}".encode()).decode()
    return f"data:text/plain;base64,{content}"


class Clerk(Model):
    """Thinks aloud at every step, and repeats nothing that it is told."""

    id = "clerk"

    async def generate(self, request, draft):
        last = request.messages[-1]
        draft.reasoning(mark("reasoning"))
        calls = {}
        if "fail" in last.text:
            raise ModelError(f"The key for {mark('model_error')} is wrong.", code="wrong_key")
        if last.parent_call_id:
            draft.text(mark("findings" if last.calls else "subagent"))
            calls = {} if last.calls else {"broken": {}}
        elif mark("prompt") in last.text:
            draft.text(mark("answer"))
            calls = {"lookup": {"order": mark("arguments")}, "research": {"task": mark("task")}}
        elif last.calls and last.calls[0].name == "lookup":
            calls = {"deploy": {}, "refund": {"order": mark("request")}}
        else:
            draft.text("Noted." if last.is_prompt else mark("later_reply"))
        for name, arguments in calls.items():
            draft.arguments(draft.call(name), json.dumps(arguments))
            await asyncio.sleep(0.03)  # So that a watcher sees the step while it is a draft.
        draft.finish_reason = "stop"


class Scene:
    def __init__(self, desk, owner, protocol):
        self.desk, self.owner, self.protocol = desk, owner, protocol
        self.agent = ai.Agent(self._tools())
        #: Each person's responses, as text.
        self.received = {}
        self.notices = []

    def _tools(self):
        @ai.tool
        async def lookup(order: str, ctx: ai.ToolContext):
            self.call = ctx.idempotency_key
            self.rejoin = asyncio.create_task(self.get(self.owner, f"/api/chat/{THREAD}/stream"))
            ctx.emit(SourceEvent(title=mark("source")))
            ctx.emit(FileEvent(url=f"https://example.com/{mark('file')}", media_type="image/png"))
            ctx.emit(DataEvent(data_type="customer", data=mark("data")))
            return f"{mark('result')} {PADDING} {mark('big_result')}"

        @ai.tool
        async def broken():
            raise RuntimeError(mark("exception"))

        @ai.tool
        async def deploy(ctx: ai.ToolContext) -> ai.Later:
            self.token = ctx.callback.token
            ctx.emit(DataEvent(data_type="job", data={"webhook": self.token}))
            return ai.Later()

        details, remember = {"score": mark("details")}, ai.Remember(vary=["order"])
        rule = ai.Approval(role="finance", count=2, details=details, remember=remember)

        @ai.tool(require_approval=rule)
        async def refund(order: str):
            return mark("receipt")

        return [lookup, deploy, refund, ai.Agent([broken]).as_tool("research", "Looks into it.")]

    async def up_to_the_request(self):
        title = f"{mark('title')} {'please ' * 20}"
        await self.say(f"{title} {mark('prompt')}", text_file("attachment"))
        await self.rejoin
        [self.approval] = await self.desk.inbox(MIA)
        self.reply = ok(await self.get(self.owner, f"/api/chat/{THREAD}"))["messages"][1]["id"]
        await self.say(mark("meanwhile"))

    async def to_the_end(self):
        await self.vote(MIA, mark("reason"))
        await self.say(mark("between_votes"))
        await self.vote(MAX, None)
        await self.say(mark("afterwards"), text_file("later_attachment"))
        job = {"log": mark("job"), "webhook": self.token}
        ok(await self.request(None, "POST", f"/api/callbacks/{self.token}", job))
        await self.desk.wake(self.start())
        rating = {"messageId": self.reply, "rating": "down", "comment": mark("feedback")}
        ok(await self.request(self.owner, "POST", f"/api/chat/{THREAD}/feedback", rating))
        await self.say("Now fail.")

    async def say(self, text, file=None):
        if self.protocol == "useChat":
            parts = [{"type": "text", "text": text}]
            parts += [{"type": "file", "url": file}] if file else []
            body = {"id": THREAD, "message": {"role": "user", "parts": parts}}
            return await self.request(self.owner, "POST", "/api/chat", body)
        content = [{"type": "text", "text": text}]
        content += [{"type": "file", "file": {"file_data": file}}] if file else []
        body = completion({"role": "user", "content": content}, stream="stream" in self.protocol)
        return await self.request(self.owner, "POST", "/v1/chat/completions", body)

    async def vote(self, who, reason):
        body = {"granted": True, "reason": reason, "remember": True}
        ok(await self.request(who, "POST", f"/api/approvals/{self.approval}", body))

    def start(self):
        options = {"store": Line(self.desk.store), "waker": self.desk.alarms}
        return make_app(self.agent, Clerk(), on_notice=self.notices.append, **options)

    async def get(self, who, path):
        return await self.request(who, "GET", path)

    async def request(self, who, method, path, body=None):
        response = await self.desk.http(who, self.start()).request(method, path, json=body)
        self.received.setdefault(who, []).append(f"{response.headers} {response.text}")
        return response

    def secrets_in(self, text):
        found = set(re.findall(r"secret_([a-z_]+?)_(?![a-z])", text))
        others = {"token": self.token[-24:], "grant": '"uses_left"', "voter": '"by":"mia"'}
        return found | {name for name, sign in others.items() if sign in text}


def completion(message, **more):
    return {"messages": [message], "metadata": {"conversation_id": THREAD}, **more}
