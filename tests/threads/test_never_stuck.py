"""Random conversations against strict providers with a small context.

Whatever has happened, every request is valid, the next message gets an answer, and the model has a
record of each gated call that ran. SEEDS=300 tries more of them.
"""

import asyncio
import itertools
import json
import os
import random
import re
import secrets
import threading
from contextlib import ExitStack

import pytest

import sayso as ai
from tests.support import provider_wires
from tests.support.chat import Chat, client, make_app
from tests.support.desk import DAY, Line, ok
from tests.support.model_server import Reply, fails
from tests.support.strict_providers import PROVIDERS, StrictProvider

CONTEXT = 3_000
MOVES = 30
SEEDS = int(os.environ.get("SEEDS", "12"))


class Obedient(StrictProvider):
    """Makes the calls that the prompt lists, as in "Do pay:1 clerk:pay:2"."""

    def _step(self, entries):
        step = provider_wires.Step(thought=["Hm."], signature=secrets.token_hex(24))
        _, kind, text, _ = entries[-1]
        orders = re.fullmatch(r"Do (.*)", text.rpartition("\n")[2]) if kind == "text" else None
        for order in orders[1].split() if orders else ():
            name, _, rest = order.partition(":")
            arguments = {"task": f"Do {rest}"} if name == "clerk" else {"order": rest}
            self._signature_of_call[id := f"tool_{secrets.token_hex(8)}"] = step.signature
            step.calls.append((id, name, [json.dumps(arguments)]))
        step.text = [] if step.calls else ["Answered."]
        return step


class Walk:
    def __init__(self, desk, seed, stack):
        self.desk, self.random = desk, random.Random(seed)
        self.providers = [
            stack.enter_context(Obedient(name, context=CONTEXT, overflow=words, filtered=["taboo"]))
            for name, words in zip(
                self.random.sample(sorted(PROVIDERS), 2), [None, "Zu lang."], strict=True
            )
        ]
        self.models = [provider.model() for provider in self.providers]
        self.orders = (f"order{n}x" for n in itertools.count())
        self.paid, self.paid_by_clerk, self.tokens = [], [], []
        self.agent = ai.Agent([*self._tools(self.paid), self._clerk()])
        self.deploy()

    def _clerk(self):
        return ai.Agent(self._tools(self.paid_by_clerk)).as_tool("clerk", "Does the same.")

    def _tools(self, paid):
        def result():
            return self.random.choice(["Fine.", "Fine.", "", "Long. " * 1_000, "Vast. " * 20_000])

        async def pay(order: str):
            paid.append(order)
            return result()

        async def look(order: str):
            return self.random.choice([result(), result(), "It is taboo."])

        async def job(order: str, ctx: ai.ToolContext) -> ai.Later:
            self.tokens.append(ctx.callback.token)
            return ai.Later()

        staff = ai.Approval(role="finance", expires_in=DAY)
        gated = [
            ai.tool(pay, require_approval=True),
            ai.tool(pay, name="wire", require_approval=staff),
        ]
        return [*gated, ai.tool(look), ai.tool(job)]

    def deploy(self):
        """A new instance, on either model, or on both."""
        self.listed = self.random.sample([0, 1], self.random.choice([1, 1, 2]))
        options = {"store": Line(self.desk.store), "waker": self.desk.alarms}
        self.app = make_app(self.agent, [self.models[n] for n in self.listed], **options)
        self.http = client(self.app)

    @property
    def provider(self):
        return self.providers[self.listed[0]]

    async def say(self, text):
        return await Chat(self.http, "1").say(text)

    async def chatter(self):
        await self.say("Blah. " * self.random.choice([1, 100, 100, 900]))

    async def ask_for_calls(self):
        tools = ["pay", "wire", "look", "job", "clerk:pay", "clerk:wire", "clerk:job", "nothing"]
        chosen = self.random.choices(tools, [4, 4, 2, 1, 1, 1, 1, 1], k=self.random.randint(1, 3))
        await self.say("Do " + " ".join(f"{tool}:{next(self.orders)}" for tool in chosen))
        if self.random.random() < 0.6:
            await self.decide()

    async def decide(self):
        staff = client(self.app, "mia:finance+reviewer")
        for approval in ok(await staff.get("/api/approvals"))["approvals"][:2]:
            self.spoil_next_step(0.2)
            body = {"granted": self.random.random() < 0.8}
            ok(await staff.post(f"/api/approvals/{approval['id']}", json=body))

    async def call_back(self):
        if self.tokens:
            await self.http.post(f"/api/callbacks/{self.tokens.pop()}", json="Built. " * 600)

    async def be_filtered(self):
        await self.say("Something taboo.")

    async def stop(self):
        """In the middle of an answer, unless the script is spent on something else first."""
        held = threading.Event()
        self.provider.script.append(Reply([*self._unfinished(), held]))
        saying = asyncio.create_task(self.say("Tell me a story."))
        while self.provider.script and not saying.done():
            await asyncio.sleep(0.002)
        await self.http.post("/api/chat/1/stop")
        held.set()
        await saying

    async def withdraw_all(self):
        await self.http.post("/api/chat/1/stop")

    async def edit(self):
        chat = await Chat(self.http, "1").reload()
        prompts = [message for message in chat.messages if message["role"] == "user"]
        chat.messages = [self.random.choice(prompts[-3:])]
        chat.messages[0]["parts"] = [{"type": "text", "text": f"I meant {next(self.orders)}."}]
        await chat.send()

    async def wait_a_day(self):
        self.desk.ahead += DAY + 1

    async def change_model(self):
        self.deploy()

    def _unfinished(self):
        step = provider_wires.Step(text=["Once ", "upon ", "a ", "time"])
        return list(provider_wires.WRITERS[self.provider.format](step))[:4]

    def spoil_next_step(self, chance):
        if self.random.random() < chance:
            empty, only_thought = (
                provider_wires.Step(),
                provider_wires.Step(thought=["Hm."], signature=secrets.token_hex(24)),
            )
            down = fails(503, headers={"retry-after": "60"})
            cut = Reply(self._unfinished(), cut=True)
            faults = [empty, only_thought, down, cut, fails(400), fails(402)]
            self.provider.script.append(self.random.choice(faults))

    async def move(self):
        moves = [self.chatter] * 3 + [self.ask_for_calls] * 6 + [self.decide] * 3
        moves += [self.call_back, self.change_model] * 2
        moves += [self.be_filtered, self.stop, self.withdraw_all, self.edit, self.wait_a_day]
        self.spoil_next_step(0.25)
        await self.random.choice(moves)()
        if self.desk.alarms.asked and self.random.random() < 0.7:
            self.desk.ahead += 60
            await self.app.threads.wake(self.desk.alarms.asked[-1][0])

    async def check(self):
        for provider in self.providers:
            provider.script.clear()
            assert not provider.violations
        paid = [*self.paid]
        chat = await self.say("How do things stand?")
        assert (chat.error, chat.text) == (None, "Answered.")
        asked = next(r for r in self.provider.accepted[::-1] if b"things stand" in r.body)
        body = asked.body.decode()
        counted = re.findall(r"(\d+) of (?:pay|wire) \(", body.partition("Before those:")[2])
        named = re.findall(r'"order": ?"(\w+)"', body.replace("\\", ""))
        unnamed = [order for order in paid if order not in named]
        assert len(unnamed) <= sum(map(int, counted)), (unnamed, body)
        everything = self.paid + self.paid_by_clerk
        assert len(set(everything)) == len(everything)


@pytest.mark.parametrize("seed", range(SEEDS))
async def test_the_next_message_is_answered_by_a_model_that_knows_what_was_paid(desk, seed):
    with ExitStack() as stack:
        walk = Walk(desk, seed, stack)
        await walk.say("Hello")
        for _ in range(MOVES):
            await walk.move()
            if walk.random.random() < 0.3:
                await walk.check()
        await walk.check()
        for model in walk.models:
            await model.aclose()
