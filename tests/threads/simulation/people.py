"""What people and the scheduler do, each through any instance, with whatever they last saw."""

from contextlib import suppress

import sayso as ai
from sayso.conversation.submissions import Continuation, Decision, Prompt
from sayso.errors import GoneError, NotFoundError
from tests.threads.simulation.instance import here

ANN = ai.Principal("ann", ["user", "finance"])
REV = ai.Principal("rev", ["reviewer"])
FINANCE = [ai.Principal("bob", ["finance"]), ai.Principal("cy", ["finance"])]
FOR_FINANCE = ("wire", "tip", "advice")
STRANGERS = [ai.Principal("eve"), ai.Principal("ann", ["admin", "finance"], tenant="other")]


class People:
    def __init__(self, world):
        self._world, self._random, self._oracle = world, world.random, world.oracle
        self._prompts = []
        self._reply_id = None
        #: (approval id, tool, arguments), as they were shown.
        self._seen = []
        self._remembered = []

    def choose(self):
        weights = {
            self.decide: 12 if self._seen else 0,
            self.click: 3 if self._seen else 0,
            self.pry: 0.5 if self._seen else 0,
            self.decide_all: 2 if self._seen else 0,
            self.withdraw: 1 if self._seen else 0,
            self.revoke: 2 if self._remembered else 0,
            self.glance: 0.5,
            self.look: 2,
            self.say: 3,
            self.repeat: 2,
            self.go_on: 1.5,
            self.regenerate: 1,
            self.edit: 0.5,
            self.stop: 1,
            self.rejoin: 0.5,
            self.sweep: 1.5,
            self.delete: 0.5,
        }
        return self._random.choices(list(weights), list(weights.values()))[0]

    async def say(self, threads):
        self._prompts.append(ai.user_message("Go"))
        await self._submit(threads, Prompt(self._prompts[-1]))

    async def repeat(self, threads):
        await self._submit(threads, Prompt(self._recent(self._prompts)))

    async def regenerate(self, threads):
        await self._submit(threads, Prompt(self._recent(self._prompts), True, self._reply_id))

    async def edit(self, threads):
        edited = ai.user_message(f"Go {self._random.random()}")
        await self._submit(threads, Prompt(edited.model_copy(update={"id": self._prompts[0].id})))

    async def go_on(self, threads):
        await self._submit(threads, Continuation(self._reply_id))

    async def click(self, threads):
        id, _, arguments = self._recent(self._seen)
        granted = self._consent(ANN, id, arguments)
        await self._submit(threads, Continuation(self._reply_id, [Decision(id, granted)]))

    async def decide(self, threads):
        random, (id, tool, arguments) = self._random, self._recent(self._seen)
        person = random.choice([*FINANCE * 3, ANN] if tool in FOR_FINANCE else [ANN, REV])
        answer = {"data": {"city": random.choice(["Oslo", "Oslo", "Rome"])}}
        if arguments:
            edit = {**arguments, "amount": random.randrange(3)} if random.random() < 0.2 else None
            answer = {"granted": self._consent(person, id, edit or arguments), "input": edit}
            if tool == "tip" and answer["granted"] and random.random() < 0.8:
                answer["remember"] = True
                self._remembered.append(id)
        outcome = await threads.decide(person, id, **answer, drive=random.random() < 0.85)
        if not here.get().is_dead:
            self._oracle.heard_verdict(outcome.approval)
            self._saw(outcome.reply.approvals)

    async def decide_all(self, threads):
        person = self._random.choice([REV, *FINANCE])
        seen = [each for each in self._seen[-4:] if each[2]]
        await threads.decide_many(
            person, [Decision(id, self._consent(person, id, input)) for id, _, input in seen]
        )

    async def withdraw(self, threads):
        await threads.withdraw(ANN, self._recent(self._seen)[0])

    async def revoke(self, threads):
        await threads.revoke(ANN, self._recent(self._remembered))

    def start_job(self, call_id, token):
        """Its service answers twice, once or never, and may be quicker than the tool."""

        async def call_back(threads):
            output = f"Built {self._random.random()}"
            with suppress(GoneError):
                if await threads.complete(token, output):
                    self._oracle.called_back(call_id, output)

        for _ in range(self._random.choice([0, 1, 1, 2, 2])):
            delay = self._random.choice([0, 0.1, 1, 2, 5, 9])
            self._world.later(delay, self._world.request, call_back)

    async def glance(self, threads):
        await threads.read(ANN, "t")

    async def look(self, threads):
        self._saw((await threads.approvals(self._random.choice([REV, *FINANCE]))).items)

    async def pry(self, threads):
        stranger, id = self._random.choice(STRANGERS), self._recent(self._seen)[0]
        self._oracle.expect(not (await threads.approvals(stranger)).items, "6: a stranger saw it")
        try:
            await threads.decide(stranger, id, granted=True)
        except NotFoundError:
            return
        self._oracle.expect(False, "6: a stranger decided")

    async def stop(self, threads):
        await threads.stop(ANN, "t")

    async def delete(self, threads):
        await threads.delete(ANN, "t")

    async def sweep(self, threads):
        await threads.sweep()

    async def rejoin(self, threads):
        if watch := await threads.rejoin(ANN, "t"):
            await self._follow(watch)

    async def _submit(self, threads, submission):
        await self._follow(await threads.submit(ANN, "t", submission))

    async def _follow(self, watch):
        self._reply_id = watch.reply_id
        async for burst in watch.events():
            if here.get().is_dead or self._random.random() < 0.03:
                watch.leave()
            for event in () if here.get().is_dead else burst:
                if type(event) is ai.events.ToolOutputEvent:
                    self._oracle.heard_result(event.tool_call_id, event.status)
                elif type(event) is ai.events.HookEvent and event.hook.status == "pending":
                    self._oracle.heard_hook(event.hook.hook_id)
                    self._seen.append((event.hook.hook_id, event.hook.label, event.hook.input))

    def _saw(self, approvals):
        self._seen += [(each["id"], each["tool"], each["input"]) for each in approvals]

    def _consent(self, person, id, arguments):
        if granted := self._random.random() < 0.85:
            self._oracle.consents.add((person.id, id.partition(".")[0], repr(arguments)))
        return granted

    def _recent(self, items):
        return self._random.choice(items[-2:] if self._random.random() < 0.9 else items)
