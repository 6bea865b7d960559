"""Addresses, lists, feedback and the rate limit."""

import re

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

import sayso as ai
from tests.support.chat import Chat
from tests.support.desk import REFUND, ok, refused, status, stop, trail
from tests.support.needs import ROOT

ODD_IDS = ["a/b", "/", "a/", "a/stop", "../x", "100%", "%2F", "a%2Fb/c", "a b+c?d#e", " a ", "a\nb"]
ODD_IDS += ["\0", "Ünï 🙂", "日本/語", "<b>", "é" * 512]


@pytest.mark.parametrize("prefix", ["", "/my bots/desk"])
@pytest.mark.parametrize("id", ODD_IDS, ids=lambda id: ascii(id[:12]))
async def test_a_thread_id_is_text_whatever_it_holds(desk, id, prefix):
    app = Starlette(routes=[Mount(prefix, desk.start())]) if prefix else desk.start()
    http, desk.found = desk.http(app=app), "x" * 300_000
    http.base_url = f"http://localhost{prefix}"
    chat = await Chat(http, id).say(f"lookup() {REFUND}")
    assert [thread["id"] for thread in ok(await http.get("/api/chat"))["threads"]] == [id]
    if prefix and "\n" in id:
        return  # Starlette's own Mount doesn't match a path with a line feed.
    assert (await chat.history())["id"] == desk.contexts[0].thread_id == id
    assert ok(await http.get("http://localhost" + chat.calls[0]["output"]["url"])) == desk.found
    assert (await stop(chat), (await trail(chat))[-1]) == ("idle", "ended superseded")
    assert ok(await http.delete(chat.path)) == {"id": id, "deleted": True}


async def test_ids_that_differ_only_in_escaping_or_case_are_different_threads(desk):
    chats = [await desk.chat(id=id).say(id) for id in ("a/b", "a%2Fb", "A/b", "a/b/")]
    for chat in chats:
        assert (await chat.reload()).messages[0]["parts"][0]["text"] == chat.id


async def test_a_trailing_slash_is_served_without_a_redirect(desk):
    chat = desk.chat(id="a/b")
    chat.type(REFUND)
    chat.read(await chat.http.post("/api/chat/", json=chat.body()))
    for path in ("/api/health", "/api/chat", "/api/approvals", chat.path, f"{chat.path}/audit"):
        assert ok(await chat.http.get(f"{path}/")) == ok(await chat.http.get(path))
    assert ok(await desk.vote(f"{chat.approval_ids[0]}/"))["outcome"] == "ok"


async def test_answers_are_never_cached(desk):
    chat = await desk.paused()
    for path in ("/api/chat", "/api/approvals", chat.path, f"{chat.path}/stream", "/api/chat/x"):
        assert "no-" in (await chat.http.get(path)).headers.get("cache-control", ""), path


async def pages(http, path, name, limit):
    found, cursor = [], ""
    while cursor is not None:
        page = ok(await http.get(path, params={"limit": limit, "cursor": cursor}))
        found, cursor = [*found, page[name]], page["next"]
    return found


async def test_threads_are_listed_by_their_last_message_in_pages(desk):
    for id in "abcdeb":
        desk.ahead += 1
        await desk.chat(id=id).say(f" About\n{id} " + "…" * 100)
    await desk.chat("bob").say("Hello")
    found = await pages(desk.http(), "/api/chat", "threads", 2)
    assert ["".join(thread["id"] for thread in page) for page in found] == ["be", "dc", "a"]
    assert found[0][0]["title"] == "About b " + "…" * 72


async def test_the_inbox_joins_a_persons_roles_and_skips_what_they_cannot_decide(desk):
    finance, legal, wanted = ai.Approval(role="finance"), ai.Approval(role="legal"), []
    cases = [("ann", True), ("fay", finance), ("ann", legal), ("fay", True), ("bob", finance)]
    for who, desk.rule in cases * 3:
        desk.ahead += 1
        chat = await desk.paused(who=who)
        if desk.rule is not legal and (who, desk.rule) != ("fay", finance):
            wanted = chat.approval_ids + wanted
    for limit in (1, 2, 50):
        found = await pages(desk.http("fay:finance+reviewer"), "/api/approvals", "approvals", limit)
        assert [approval["id"] for page in found for approval in page] == wanted


async def test_a_hundred_approvals_in_one_step_are_all_listed(desk):
    chat = await desk.paused(" ".join(f"refund(amount={n})" for n in range(100)))
    assert await desk.inbox("rita:reviewer") == chat.approval_ids
    await chat.decide(*[True] * 100)
    assert (sorted(desk.paid), await desk.inbox("ann")) == ([*range(100)], [])


@pytest.mark.parametrize("path", ["/api/chat", "/api/approvals"])
@pytest.mark.parametrize("query", ["limit=0", "limit=101", "limit=-1", "limit=x", "cursor=%27%20"])
async def test_bad_paging_is_refused(desk, path, query):
    response = await desk.http().get(f"{path}?{query}")
    assert refused(response) == (400, "bad_request") and query.partition("=")[0] in response.text


async def test_feedback_is_kept_with_its_answer_and_the_last_stands(desk):
    chat = await desk.paused()

    def rate(message, **body):
        return chat.http.post(f"{chat.path}/feedback", json={"messageId": message["id"], **body})

    ok(await rate(chat.reply, rating="up"))
    ok(await rate(chat.reply, rating="down", comment="Slow"))
    assert refused(await rate(chat.messages[0], rating="up")) == (404, "not_found")
    assert refused(await rate(chat.reply, rating=5)) == (400, "bad_request")
    assert refused(await rate(chat.reply, rating="up", comment="x" * 4001)) == (400, "bad_request")
    (given,) = (await desk.chat(id=chat.id).reload()).reply["feedbacks"]
    assert (given["rating"], given["comment"], await status(chat)) == ("down", "Slow", "waiting")
    await chat.decide(True)
    assert "Slow" not in str(desk.model.requests)


async def test_the_rate_limit_is_for_each_person_and_spares_decisions_and_stop(desk, monkeypatch):
    monkeypatch.setenv("SAYSO_TURNS_PER_MINUTE", "3")
    app = desk.start()
    first, second, third = [await desk.paused(app=app) for _ in range(3)]
    chat, stored = desk.chat(app=app), desk.stored
    chat.type("Hello")
    response = await chat.post()
    assert (refused(response), desk.stored) == ((429, "rate_limited"), stored)
    assert 0 < int(response.headers["retry-after"]) <= 20
    await first.decide(True)
    await desk.vote(*second.approval_ids, app=app)
    assert (await stop(third), desk.paid) == ("idle", [40, 40])
    for other in ("bob", "ann@acme"):
        assert (await desk.chat(other, app).say("Hello")).text == "Done."


async def test_the_rate_limit_is_on_by_default(desk):
    threads, ann = desk.start().threads, ai.Principal("ann")
    with pytest.raises(ai.errors.RateLimitedError):
        for number in range(2000):
            await threads.send(ann, str(number), "Hello")
    assert len(desk.model.requests) >= 300


def test_the_manual_lists_every_route(desk):
    manual = (ROOT / "docs/http.md").read_text(encoding="utf-8")
    paths = {route.path for route in desk.start().routes if route.path.startswith("/api/")}
    assert paths == set(re.findall(r"`(?:[A-Z]+ )?(/api/[^`]+)`", manual))
