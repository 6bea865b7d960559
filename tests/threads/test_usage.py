"""Usage, and the limit of tokens a day."""

from collections import Counter

import pytest

import sayso as ai
from sayso.errors import ContextOverflowError
from sayso.ids import iso, now
from sayso.messages import Usage
from sayso.testing import ScriptedModel
from sayso.threads import usage
from tests.support.desk import DAY, REFUND, follow_script, ok, refused, stop
from tests.support.operating import ADMIN, used
from tests.support.operating import backend as backend
from tests.support.stores import Counted

on_every_store = pytest.mark.usefixtures("backend")
SPENT = (429, "token_limit")


class Billed(ScriptedModel):
    """Each step costs `price` tokens, a tenth of them for its output."""

    def __init__(self, script, id="big", price=100):
        super().__init__(script)
        self.id, self.price, self.steps = id, price, 0

    async def generate(self, request, draft):
        await super().generate(request, draft)
        self.steps += 1
        out = self.price // 10
        draft.usage = Usage(input_tokens=self.price - out, output_tokens=out, cached_tokens=5)


@pytest.fixture(autouse=True)
def billed(desk):
    """It is noon, so that no test runs into the next day."""
    desk.ahead = DAY / 2 - now() % DAY
    desk.model = Billed(desk._answer)


def row(owner, steps, model="big"):
    counts = {"input_tokens": 90 * steps, "output_tokens": 10 * steps, "cached_tokens": 5 * steps}
    return {"owner": owner, "source": "app", "model": model, **counts}


async def refusal(desk, who="ann", id=None):
    (chat := desk.chat(who, id=id)).type("Hello")
    return refused(await chat.post())


@on_every_store
async def test_usage_is_totalled_by_person_model_tenant_and_day(desk):
    first_day, chat = iso(now())[:10], await desk.chat().say("lookup()")
    await desk.chat("bob").say("Hello")
    await desk.chat("ann@acme").say("Hello")
    desk.ahead += DAY
    await chat.say("Hello")
    ok(await chat.http.delete(chat.path))
    assert await used(desk) == [row("ann", 3), row("bob", 1)]
    assert await used(desk, f"{ADMIN}@acme") == [row("ann", 1)]
    assert await used(desk, until=first_day) == [row("ann", 2), row("bob", 1)]
    by_day = await used(desk, by="day", since=first_day)
    assert by_day[::2] == [
        {**row("ann", 2), "day": first_day},
        {**row("ann", 1), "day": iso(now())[:10]},
    ]


@on_every_store
async def test_sub_agents_and_summaries_count_on_every_instance(desk, monkeypatch):
    monkeypatch.setenv("SAYSO_TOKENS_PER_DAY", "801")
    small = Billed(follow_script, "small")
    helper = ai.Agent([desk.tools["lookup"]])
    desk.tools["helper"] = helper.as_tool("helper", "Helps.", model=small)
    chat = await desk.chat(id="t").say("Hello")
    await desk.chat().say("helper(task='Help')")
    await chat.say("Hello")
    desk.model_errors += [ContextOverflowError("Too long."), "What was said."]
    await chat.say("Hello")
    assert any("Summarise" in (request.instructions or "") for request in desk.model.requests)
    assert (desk.model.steps, small.steps) == (6, 1)
    assert await used(desk) == [row("ann", 6), row("ann", 1, "small")]

    for _ in range(2):  # At 700, and at 800.
        await desk.chat().say("Hello")
    assert await refusal(desk) == SPENT


@on_every_store
async def test_only_a_new_message_is_refused_and_only_until_midnight(desk, monkeypatch):
    monkeypatch.setenv("SAYSO_TOKENS_PER_DAY", "200")
    first, second = await desk.paused(), await desk.paused()
    (late := desk.chat()).type("Hello")
    response = await late.post()
    assert refused(response) == SPENT
    assert int(response.headers["retry-after"]) == pytest.approx(DAY / 2, abs=300)
    said = {"model": "m", "messages": [{"role": "user", "content": "Hello"}]}
    assert refused(await late.http.post("/v1/chat/completions", json=said)) == SPENT
    assert refused(await late.http.get(late.path)) == (404, "not_found")

    again = {"id": first.id, "message": first.messages[0]}
    assert (await first.http.post("/api/chat", json=again)).status_code == 200
    assert ((await first.decide(True)).text, await stop(second)) == ("Done.", "idle")
    for other in ("bob", "ann@acme"):
        assert (await desk.chat(other).say("Hello")).text == "Done."
    desk.ahead += DAY / 2
    assert (await first.say("Hello")).text == (await late.send()).text == "Done."
    assert await refusal(desk) == SPENT


@on_every_store
async def test_deleting_or_editing_a_thread_resets_nothing(desk, monkeypatch):
    monkeypatch.setenv("SAYSO_TOKENS_PER_DAY", "300")
    chat = await desk.chat(id="t").say("Hello")
    del chat.messages[1:]
    chat.messages[0]["parts"][0]["text"] = "Edited"
    await chat.send()
    ok(await chat.http.delete(chat.path))
    await desk.chat(id="t").say("The same id again")
    ok(await chat.http.delete(chat.path))
    assert await refusal(desk) == await refusal(desk, id="t") == SPENT
    assert await used(desk) == [row("ann", 3)]


@pytest.mark.parametrize(
    ("settings", "guests_turns"),
    [
        ({}, 3),
        ({"SAYSO_TOKENS_PER_DAY": "1000000"}, 3),
        ({"SAYSO_TOKENS_PER_DAY": "100000"}, 1),
        ({"SAYSO_GUEST_TOKENS_PER_DAY": " 400_000 "}, 4),
    ],
)
async def test_guests_have_a_limit_by_default(desk, monkeypatch, settings, guests_turns):
    desk.model.price = 100_000
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    for _ in range(guests_turns):
        await desk.chat("visitor:guest").say("Hello")
    assert await refusal(desk, "visitor:guest") == SPENT
    for _ in range(1 if settings else 5):
        assert (await desk.chat().say("Hello")).text == "Done."


async def test_a_cycle_only_appends_and_the_limit_adds_one_read(desk, monkeypatch):
    async def requests_of_a_cycle():
        store = Counted(desk.store)
        await (await desk.paused(REFUND, app=desk.start(store=store))).decide(True)
        return Counter(request[0] for request in store.traffic.log)

    unlimited = await requests_of_a_cycle()
    assert unlimited == {"append": 5}
    monkeypatch.setenv("SAYSO_TOKENS_PER_DAY", "1000000")
    assert await requests_of_a_cycle() == unlimited + Counter(entries=1)


async def test_pages_add_up(desk, monkeypatch):
    monkeypatch.setattr(usage, "_MARKS_A_PAGE", 2)
    monkeypatch.setattr(usage, "MAX_ENTRIES_A_READ", 2)
    for _ in range(5):
        await desk.chat().say("Hello")
    page, pages = {"next": ""}, []
    while page["next"] is not None:
        page = ok(await desk.http(ADMIN).get("/api/usage", params={"cursor": page["next"]}))
        pages += page["usage"]
    assert pages == [row("ann", 2), row("ann", 2), row("ann", 1)]
