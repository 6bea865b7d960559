"""A route refuses what it doesn't take, where ignoring that would change what the request means."""

import json

import pytest

import sayso as ai
from tests.support.desk import ok, refused, status

BOSS = "ann:admin+erase+read-chats"
TAKES_OWNER = ("/api/chat", "/api/audit", "/api/chat/{id}")
NEEDS_NO_SIGN_IN = ("/api/health", "/api/session", "/api/callbacks", "/api/sweep")


def api_routes(app):
    routes = ((method, route.path) for route in app.routes for method in route.methods - {"HEAD"})
    return [(m, path) for m, path in routes if path != "/" and not path.startswith("/static")]


@pytest.mark.parametrize(
    "query", ["owner=bob", "Owner=bob", "owner=", "%20owner=bob", "source=jwt"]
)
async def test_a_route_that_takes_no_owner_refuses_one(desk, query):
    chat = await desk.paused(who=BOSS, id="1")
    before = desk.stored
    for method, path in api_routes(desk.start()):
        takes_it = path in TAKES_OWNER or (path.startswith("/api/chat/") and "stream" not in path)
        if (method == "GET" and takes_it) or path.startswith((*NEEDS_NO_SIGN_IN, "/api/people")):
            continue
        url = path.format(id="1" if "chat" in path else chat.approval_ids[0], call=1, file=1)
        response = await chat.http.request(method, f"{url}?{query}", json={"granted": True})
        assert "takes no" in response.text, (method, path)
    assert desk.stored == before


@pytest.mark.parametrize(
    "url",
    [
        "/api/chat/1?user=bob",
        "/api/chat/1?message_id=m1",
        "/api/chat/1?tenant=acme",
        "/api/people/ann?until=2020-01-01",
        "/api/people/ann?owner=bob",
        "/api/people/ann?thread_id=2",
        "/api/people/ann?before=2020-01-01",
        "/api/people/ann?dry_run=true",
    ],
)
async def test_a_deletion_is_not_wider_than_was_asked(desk, url):
    chat = await desk.chat(BOSS, id="1").say("Hello")
    assert refused(await chat.http.delete(url))[0] == 400
    assert await status(chat) == "idle"


@pytest.mark.parametrize(
    ("query", "body"),
    [
        ("", {"granted": True, "data": {"amount": 4}}),
        ("", {"granted": True, "inputs": {"amount": 4}}),
        ("", {"granted": True, "remember": True}),
        ("", {"granted": True, "approved": False}),
        ("?granted=false", {"granted": True}),
        ("?drive=false", {"granted": True}),
    ],
)
async def test_a_decision_with_more_than_it_takes_decides_nothing(desk, query, body):
    [id] = (await desk.paused()).approval_ids
    http = desk.http("rev:reviewer")
    assert refused(await http.post(f"/api/approvals/{id}{query}", json=body))[0] == 400
    many = {"decisions": [{"id": id, **body}]}
    assert refused(await http.post(f"/api/approvals{query}", json=many))[0] == 400
    assert (desk.paid, await desk.inbox("ann")) == ([], [id])


async def test_what_platforms_and_browsers_add_is_let_through(desk):
    chat = await desk.chat().say("Hello")
    query = "?_=1712&utm_source=mail&x-vercel-protection-bypass=abc"
    assert ok(await chat.http.get(chat.path + query))["status"] == "idle"
    assert ok(await chat.http.delete(f"{chat.path}?x-vercel-protection-bypass=abc"))["deleted"]


def wrong_bodies():
    """About 4 MB each, wherever a route reads a list or an object."""
    for item in ("0", "[]", '{"type":"x"}'):
        items = f"[{','.join([item] * (3_900_000 // (len(item) + 1)))}]"
        for field in ("messages", "decisions", "texts", "data"):
            yield f'{{"id":"1","{field}":{items}}}'
    yield json.dumps({f"k{n}": 0 for n in range(280_000)})


async def test_four_megabytes_of_wrong_items_are_refused_briefly_on_every_route(desk):
    chat = await desk.paused(id="1")
    before = desk.stored
    for body in wrong_bodies():
        for method, path in api_routes(desk.start()):
            if method == "POST" and not path.endswith("/stop"):
                url = path.format(id="1" if "chat" in path else chat.approval_ids[0], token="1")
                response = await chat.http.post(url, content=body)
                assert refused(response)[0] < 500 and len(response.text) < 2_000, path
    assert desk.stored == before


async def test_an_edit_full_of_wrong_items_gets_a_short_refusal(desk):
    @desk.tool(require_approval=ai.Approval(role="finance"))
    async def pay(ids: list[int]): ...

    [id] = (await desk.paused("pay(ids=[1])")).approval_ids
    response = await desk.vote(id, "mia:finance", granted=True, input={"ids": ["x" * 190] * 19_000})
    assert refused(response) == (422, "invalid_input") and len(response.text) < 10_000


LONG_NUMBERS = f"[{','.join(['9' * 4_000] * 900)}]"


async def test_a_body_full_of_long_numbers_is_refused_unread_on_every_route(desk):
    chat = await desk.paused(id="1")
    for method, path in api_routes(desk.start()):
        if method == "POST" and not path.endswith("/stop"):
            url = path.format(id="1" if "chat" in path else chat.approval_ids[0], token="1")
            response = await chat.http.post(url, content=f'{{"input": {LONG_NUMBERS}}}')
            assert refused(response) == (413, "too_large") and "digits" in response.text, path


async def test_long_numbers_in_an_edit_are_taken_unless_they_are_many(desk):
    @desk.tool(require_approval=ai.Approval(role="finance"))
    async def pay(ids: list[int], note: str = ""):
        desk.paid += ids

    [id] = (await desk.paused("pay(ids=[1])")).approval_ids
    as_text = await desk.vote(id, "mia:finance", granted=True, input={"ids": LONG_NUMBERS})
    assert refused(as_text) == (422, "invalid_input") and "digits" in as_text.text
    edit = {"ids": [10**3_999] * 50, "note": "9" * 300_000}
    ok(await desk.vote(id, "mia:finance", granted=True, input=edit))
    assert desk.paid == edit["ids"]
