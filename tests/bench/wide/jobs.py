"""The jobs that any way of talking to the agent can do.

A job is an async generator of a site and a size. What it yields is timed, and the rest is set-up.
"""

import random
from base64 import b64encode

from tests.bench.wide.growth import Job
from tests.bench.wide.model import order
from tests.bench.wide.sites import cycle


def image(kilobytes):
    png = b"\x89PNG\r\n\x1a\n" + random.randbytes(kilobytes * 1000)
    return f"data:image/png;base64,{b64encode(png).decode()}"


def reply_to(verb):
    async def job(site, size):
        while True:
            yield site.talk().ask(order(verb, size))

    return job


async def history(site, turns):
    talk = await site.with_history(turns)
    while True:
        yield cycle(talk)


async def gated_calls(site, calls):
    while True:
        yield cycle(site.talk(), calls)


def tree(verb):
    """Each of its leaves waits for an approval."""

    async def pause_and_resume(talk, size):
        await talk.ask(order(verb, size))
        await talk.approve()

    async def job(site, size):
        while True:
            yield pause_and_resume(site.talk(), size)

    return job


async def sleeps(site, calls):
    async def sleep_and_wake(talk):
        await talk.begin(order("nap", calls))
        await site.rest()
        await talk.catch_up()

    while True:
        yield sleep_and_wake(site.talk())


def callbacks(*, chats_meanwhile):
    async def start_and_end(site, talk, calls):
        await talk.begin(order("build", calls))
        if chats_meanwhile:
            await talk.ask(order("say", 20))
        await talk.call_back(await site.tokens())
        await site.rest()
        await talk.catch_up()

    async def job(site, calls):
        while True:
            yield start_and_end(site, site.talk(), calls)

    return job


async def attachment(site, kilobytes):
    while True:
        yield site.talk().ask(order("say", 20), image(kilobytes))


async def regenerates(site, times):
    async def again_and_again(talk):
        for _ in range(times):
            await talk.regenerate()

    while True:
        await (talk := site.talk()).ask(order("paste", 200))
        yield again_and_again(talk)


HISTORY = Job("pause and resume", "earlier turns", 20, history)
ANSWER = Job("answer", "tokens", 500, reply_to("say"))
ARGUMENTS = Job("call", "bytes of arguments", 10_000, reply_to("write"))
RESULT = Job("call", "rows of result", 1_000, reply_to("fetch"))
CALLS = Job("parallel calls", "calls", 20, reply_to("calls"))
GATED = Job("pause and resume", "parallel calls", 20, gated_calls)
EMITS = Job("call", "emitted events", 100, reply_to("emit"))
STEPS = Job("reply", "steps", 5, reply_to("steps"))
ATTACHMENT = Job("prompt", "KB attached", 250, attachment)
REGENERATES = Job("regenerate", "times", 20, regenerates)
DEPTH = Job("pause and resume", "sub-agent deep", 1, tree("deep"))
WIDTH = Job("pause and resume", "sub-agents wide", 20, tree("wide"))
SLEEPS = Job("sleep and wake", "parallel calls", 20, sleeps)
CALLBACKS = Job("start and call back", "parallel jobs", 20, callbacks(chats_meanwhile=False))
#: Not among all, since a bare run has no later replies.
LATER = Job("a later reply", "parallel jobs", 20, callbacks(chats_meanwhile=True))

ALL = (HISTORY, ANSWER, ARGUMENTS, RESULT, CALLS, GATED, EMITS, STEPS, ATTACHMENT, REGENERATES)
ALL += (DEPTH, WIDTH, SLEEPS, CALLBACKS)
