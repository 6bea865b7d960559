"""Every route and both protocols, as each kind of person. Each secret is only where it belongs."""

import logging

import pytest

from tests.support.desk import ok, refused
from tests.web.scene import MAX, MIA, THREAD, Scene, completion

OWNER, GUEST = "ann@acme", "ann:guest@acme"
ADMIN, READER, ERASER = "root:admin@acme", "rita:read-chats@acme", "eric:erase@acme"
FORMER_VOTER = "mia@acme"
EVERY_ROLE = "finance+reviewer+admin+read-chats+erase"

WORDS = {"title", "prompt", "attachment", "answer", "source", "file", "meanwhile"}
WORKINGS = {"reasoning", "arguments", "result", "big_result", "data", "task", "findings", "request"}
DECISION = {"voter", "reason", "receipt"}
LATER = {"between_votes", "later_reply", "afterwards", "later_attachment"}
CALLS = {"arguments", "result", "task", "findings", "request"}
BEFORE = WORDS | WORKINGS | {"subagent"}
WHOLE = BEFORE | DECISION | LATER | {"job", "grant", "model_error"}
#: What the reply that asked goes on to hold, and the approval's own audit entries.
VOTED = BEFORE | DECISION | {"details", "job", "roles", "grant"}
AUDITED = CALLS | DECISION | {"title", "details", "roles", "job", "grant"}

#: What each person finds while the request waits, and once it is all over. Nobody finds a
#: callback's `token` or a tool's `exception`.
SEES = {
    OWNER: (BEFORE, WHOLE | {"feedback"}),
    GUEST: (WORDS, WORDS | LATER | {"feedback"}),
    MIA: (BEFORE | {"details"}, VOTED),
    MAX: (BEFORE | {"details"}, VOTED | {"between_votes", "later_reply"}),
    FORMER_VOTER: (set(), VOTED),
    "sam:finance@acme": (BEFORE | {"details"}, VOTED | {"between_votes", "later_reply"}),
    ADMIN: (CALLS | {"title", "details"}, AUDITED),
    READER: (BEFORE, WHOLE),
    ERASER: (set(), set()),
    "bob@acme": (set(), set()),
    "bob:guest@acme": (set(), set()),
    "lee:legal+reviewer@acme": (set(), set()),
    f"ann:{EVERY_ROLE}@rival": (set(), set()),
    f"mia:{EVERY_ROLE}": (set(), set()),
    None: (set(), set()),
}
OWNERS = {OWNER, GUEST}
DECIDERS = {MIA, MAX, FORMER_VOTER, "sam:finance@acme"}

#: Who may find any secret at all on each route. They are tried in this order.
ROUTES = {
    "GET /": set(),
    "GET /static/{version}/{name:path}": set(),
    "GET /api/health": set(),
    "GET /api/session": {MIA},  # Her own roles.
    "GET /api/sweep": set(),
    "GET /v1/models": set(),
    "GET /v1/models/{id}": set(),
    "GET /api/chat": {*OWNERS, ADMIN, READER},
    "GET /api/chat/{id}": {*OWNERS, READER},
    "GET /api/chat/{id}/stream": OWNERS,
    "GET /api/chat/{id}/audit": {OWNER, ADMIN},
    "GET /api/chat/{id}/results/{call}": {OWNER, READER},
    "GET /api/chat/{id}/files/{file}": {*OWNERS, READER},
    "GET /api/approvals": DECIDERS,
    "GET /api/approvals/{id}": {*OWNERS, *DECIDERS, ADMIN},
    "GET /api/approvals/{id}/audit": {OWNER, *DECIDERS, ADMIN},
    "GET /api/approvals/{id}/results/{call}": {OWNER, *DECIDERS},
    "GET /api/approvals/{id}/files/{file}": {*OWNERS, *DECIDERS},
    "GET /api/audit": {ADMIN},
    "GET /api/usage": set(),
    "POST /api/session": set(),
    "POST /api/markdown": set(),
    "POST /api/chat": OWNERS,
    "POST /v1/chat/completions": OWNERS,
    "POST /api/chat/{id}/feedback": set(),
    "POST /api/approvals/{id}": DECIDERS,
    "POST /api/approvals": set(),
    "POST /api/callbacks/{token}": set(),
    "POST /api/callbacks/{token}/error": set(),
    "DELETE /api/session": set(),
    "DELETE /api/grants/{id}": set(),
    "DELETE /api/approvals/{id}": set(),
    "POST /api/chat/{id}/stop": set(),
    "DELETE /api/chat/{id}": set(),
    "DELETE /api/people/{id}": set(),
}
QUERIES = {"/api/approvals": ["?status=decided"], "/api/audit": ["?format=csv"]}


def test_the_table_has_every_route(desk):
    routes = desk.start().routes
    assert {f"{m} {r.path}" for r in routes for m in r.methods - {"HEAD"}} == set(ROUTES)


def requests_to(route, scene):
    """Each way to name the thread, and what is in it, on one route."""
    method, path = route.split()
    id = {"chat": THREAD, "people": "ann"}.get([*path.split("/"), ""][2], scene.approval)
    path = path.replace("{name:path}", "main.js")
    names = {"id": id, "call": scene.call, "token": f"{scene.token[:-1]}.", "version": 1}
    files = [f"{at}-1" for at in range(25)] if "{file}" in path else [None]
    queries = ["", "?owner=ann", *(QUERIES.get(path, []) if method == "GET" else [])]
    for url in (path.format(**names, file=file) + query for file in files for query in queries):
        for body in bodies_for(path, scene) if method == "POST" else [None]:
            yield method, url, body


def bodies_for(path, scene):
    id = scene.approval
    part = {"type": "tool-refund", "toolCallId": "1", "state": "approval-responded"}
    click = {"role": "assistant", "parts": [{**part, "approval": {"id": id, "approved": True}}]}
    replay = {"id": scene.reply, "role": "assistant", "parts": []}
    answer = {"role": "tool", "tool_call_id": id, "content": "true"}
    return {
        "/api/chat": [{"id": THREAD, "message": message} for message in (click, replay)],
        "/v1/chat/completions": [completion(answer), {"messages": [answer], "stream": True}],
        "/api/chat/{id}/feedback": [{"messageId": scene.reply, "rating": "up"}],
        "/api/approvals/{id}": [{"granted": True}, {"granted": False}],
        "/api/approvals": [{"decisions": [{"id": id, "granted": True}]}],
    }.get(path, [{}])


async def found_by(who, scene):
    """The secrets that `who` has been sent so far, or can get now."""
    app = scene.start()
    found = scene.secrets_in(str(scene.received.get(who)))
    for route, readers in ROUTES.items():
        for method, url, body in requests_to(route, scene):
            response = await scene.desk.http(who, app).request(method, url, json=body)
            assert response.status_code < 500, (url, response.text)
            here = scene.secrets_in(f"{response.headers} {response.text}")
            assert who in readers or not here, (method, url, here)
            found |= here
    return found


@pytest.mark.parametrize("is_over", [False, True], ids=["waiting", "over"])
@pytest.mark.parametrize("who", SEES)
async def test_each_person_finds_what_is_theirs_and_nothing_else(desk, who, is_over):
    scene = await played(desk, GUEST if who == GUEST else OWNER, is_over=is_over)
    # Mia's session has her own roles, and the answer to her vote has her name.
    own = {"roles", "voter"} if who == MIA else set()
    assert await found_by(who, scene) == SEES[who][is_over] | own


@pytest.mark.parametrize("protocol", ["/v1", "/v1 stream"])
@pytest.mark.parametrize("who", [OWNER, GUEST])
async def test_the_owner_finds_the_same_through_v1(desk, who, protocol):
    assert await found_by(who, await played(desk, who, protocol)) == SEES[who][True]


@pytest.mark.parametrize("who", [MIA, ADMIN, READER])
async def test_staff_see_as_much_of_a_guests_thread_as_of_anyones(desk, who):
    assert await found_by(who, await played(desk, GUEST)) == SEES[who][True]


async def test_logs_and_notices(desk, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG, "sayso")
    monkeypatch.setattr("sayso.threads.turn.turn_log.propagate", True)
    scene = await played(desk)
    logged = "\n".join(caplog.handler.format(r) for r in caplog.records if "sayso" in r.name)
    assert THREAD in logged
    assert scene.secrets_in(logged) - {"model_error"} == {"exception"}
    noticed = scene.secrets_in(" ".join(notice.model_dump_json() for notice in scene.notices))
    assert "details" in noticed
    assert not noticed & {"token", "exception", "prompt", "reasoning", "feedback", "attachment"}


async def test_each_reading_by_another_person_is_in_the_audit_trail(desk):
    scene = await played(desk)
    for path in ("", f"/results/{scene.call}", "/files/0-1"):
        assert (await scene.get(READER, f"/api/chat/{THREAD}{path}?owner=ann")).is_success
    assert refused(await scene.get(ADMIN, f"/api/chat/{THREAD}?owner=ann"))[0] == 403
    entries = ok(await scene.get(OWNER, f"/api/chat/{THREAD}/audit"))["entries"]
    assert [entry["by"] for entry in entries if entry["event"] == "read"] == ["rita"] * 3


async def test_deleting_keeps_the_gated_call_and_erasing_keeps_nothing(desk):
    scene = await played(desk)
    ok(await scene.request(OWNER, "DELETE", f"/api/chat/{THREAD}"))
    assert scene.secrets_in(desk.stored.decode()) == DECISION | {"request", "details", "roles"}
    scene.received.clear()
    assert await found_by(OWNER, scene) == DECISION | {"request"}
    ok(await scene.request(ERASER, "DELETE", "/api/people/ann"))
    assert scene.secrets_in(desk.stored.decode()) == set()


async def test_a_voter_whose_vote_was_voided_and_who_lost_the_role_reads_no_further(desk):
    scene = await played(desk, is_over=False)
    await scene.vote(MIA, None)
    edit = {"granted": True, "input": {"order": "8"}}
    ok(await scene.request(MAX, "POST", f"/api/approvals/{scene.approval}", edit))
    await scene.say("secret_afterwards_")
    read = await scene.get(FORMER_VOTER, f"/api/approvals/{scene.approval}")
    assert {"meanwhile", "afterwards"} & scene.secrets_in(read.text) == {"meanwhile"}


async def played(desk, owner=OWNER, protocol="useChat", *, is_over=True):
    scene = Scene(desk, owner, protocol)
    await scene.up_to_the_request()
    if is_over:
        await scene.to_the_end()
    return scene
