"""One conversation, held through each interface. Each fails unless it gets the whole answer.

`begin` asks for something that ends in the background, and `catch_up` fetches that ending.
"""

import json
from uuid import uuid4

import sayso as ai
from sayso.conversation.submissions import Decision
from tests.bench.wide.agent import agent
from tests.bench.wide.model import LAST_WORD, order
from tests.support.chat import Chat, chunks_of


class CalledBackByHttp:
    async def call_back(self, tokens):
        for token in tokens:
            (await self.http.post(f"/api/callbacks/{token}", json="Built.")).raise_for_status()


class UseChat(Chat, CalledBackByHttp):
    """Stock `useChat`, which posts its whole history each time."""

    async def ask(self, text, image=None):
        self.type(text)
        if image:
            file = {"type": "file", "mediaType": "image/png", "url": image}
            self.messages[-1]["parts"].append(file)
        await self.send()

    async def approve(self):
        await self.decide(*[True] * len(self.approval_ids))

    async def regenerate(self):
        await self.send(trigger="regenerate-message", messageId=self.messages.pop()["id"])

    async def begin(self, text):
        self.type(text)
        Chat.read(self, await self.post())

    async def catch_up(self):
        thread = await self.history()
        assert thread["status"] == "idle", thread["status"]
        assert thread["messages"][-1]["parts"][-1]["text"].endswith(LAST_WORD)

    def read(self, response):
        super().read(response)
        assert self.approval_ids or self.text.endswith(LAST_WORD), self.chunks[-3:]
        return self


class Completions(CalledBackByHttp):
    """An OpenAI client, streaming."""

    stream = True

    def __init__(self, http):
        self.http = http
        self.messages = []

    async def ask(self, text, image=None):
        # Equal requests are one prompt asked again, which is a job of its own.
        parts = [{"type": "text", "text": f"{uuid4().hex} {text}"}]
        parts += [{"type": "image_url", "image_url": {"url": image}}] if image else []
        await self._send({"role": "user", "content": parts})

    async def approve(self):
        granted = {"role": "tool", "content": json.dumps({"approved": True})}
        calls = self.messages[-1]["tool_calls"]
        await self._send(*({**granted, "tool_call_id": call["id"]} for call in calls))

    async def regenerate(self):
        self.messages.pop()
        await self._send()

    async def begin(self, text):
        await self._send({"role": "user", "content": f"{uuid4().hex} {text}"}, is_whole=False)

    async def catch_up(self):
        await self.ask(order("say"))
        assert self.messages[-1]["content"].count(LAST_WORD) > 1, self.messages[-1]

    async def _send(self, *messages, is_whole=True):
        self.messages += messages
        body = {"model": "sayso", "messages": self.messages, "stream": self.stream}
        response = await self.http.post("/v1/chat/completions", json=body)
        if self.stream:
            pieces = [c["delta"] for chunk in chunks_of(response) for c in chunk["choices"]]
        else:
            pieces = [response.raise_for_status().json()["choices"][0]["message"]]
        text = "".join(piece.get("content") or "" for piece in pieces)
        calls = [call for piece in pieces for call in piece.get("tool_calls") or () if "id" in call]
        assert calls or text.endswith(LAST_WORD) or not is_whole, response.text[-500:]
        self.messages.append({"role": "assistant", "content": text, "tool_calls": calls or None})


class WholeCompletions(Completions):
    stream = False


def _prompt(text, image):
    parts = [ai.messages.TextPart(text=text)]
    parts += [ai.messages.FilePart(url=image, media_type="image/png")] if image else []
    return ai.messages.Message(role="user", parts=parts)


class Threads:
    """`app.threads`, in this process. It has no way to regenerate."""

    person = ai.Principal("ann")

    def __init__(self, threads):
        self.threads = threads
        self.id = uuid4().hex

    async def ask(self, text, image=None):
        self.reply = await self.threads.send(self.person, self.id, _prompt(text, image))
        assert self.reply.approvals or self.reply.text.endswith(LAST_WORD), self.reply

    async def approve(self):
        decisions = [Decision(approval["id"], True) for approval in self.reply.approvals]
        results = await self.threads.decide_many(self.person, decisions)
        assert {each["outcome"] for each in results} == {"ok"}

    async def begin(self, text):
        await self.threads.send(self.person, self.id, text)

    async def call_back(self, tokens):
        for token in tokens:
            assert await self.threads.complete(token, "Built.")

    async def catch_up(self):
        thread = await self.threads.read(self.person, self.id)
        assert not thread.history.open_calls
        assert thread.history.all[-1].text.endswith(LAST_WORD)


class Library:
    """`agent.run`, in this process."""

    def __init__(self, model):
        self.model = model
        self.answers = {}
        self.messages = []

    async def ask(self, text, image=None):
        self.messages.append(_prompt(text, image))
        await self._run()

    begin = ask

    async def call_back(self, tokens):
        self.answers = dict.fromkeys(tokens, "Built.")

    async def catch_up(self):
        await self._run()
        assert not self.pending

    async def approve(self):
        for hook in self.pending:
            ai.resolve_hook(hook.hook_id, {"granted": True})
        await self._run()

    async def regenerate(self):
        self.messages.pop()
        await self._run()

    async def _run(self):
        async with agent.run(self.model, self.messages, defer=True, answers=self.answers) as stream:
            async for _ in stream:
                pass
        self.messages, self.pending = stream.messages, stream.pending
        assert self.pending or stream.text.endswith(LAST_WORD), stream.text[-500:]
