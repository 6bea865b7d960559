import asyncio
import json
import logging
from datetime import timedelta

import pytest

import sayso as ai
from sayso.errors import GoneError, NotFoundError
from tests.support.desk import DAY, audit, ok, refused, states, status, stop, trail, until
from tests.support.trees import Choice, inside
from tests.threads.waiting.acts import FIN, approve, call_back, later, said, waits, withdraw


@pytest.fixture
def job(desk):
    """`build` gives its token out, and then returns or raises what `job.ending()` does."""

    async def build(ctx: ai.ToolContext):
        desk.tokens.append(ctx.callback.token)
        await desk.reach("build")
        return build.ending()

    build.ending = ai.Later
    desk.tool()(build)
    return build


async def test_a_gated_job_waits_for_its_first_result(desk):
    @desk.tool(require_approval=True)
    async def release(ctx: ai.ToolContext) -> ai.Later:
        desk.effects.append(ctx.callback.url)
        return ai.Later()

    chat = await (await desk.paused("release()")).decide(True)
    (url,), service = desk.effects, desk.http(None)
    assert (await status(chat), await waits(chat)) == ("waiting", ["callback"])
    assert url.startswith("http://localhost/api/callbacks/")
    assert ok(await service.post(url, json={"build": 7})) == {"status": "stored"}
    assert ok(await service.post(url, json={"build": 8})) == {"status": "repeat"}
    await later(desk)
    assert ok(await service.post(f"{url}/error", json="No")) == {"status": "repeat"}
    assert ((await chat.reload()).calls[0]["output"], chat.text) == ({"build": 7}, "ok")
    assert await trail(chat) == ["asked", "approved", "started", "called-back", "ended ok"]
    assert len(desk.model.requests) == 2


@pytest.mark.parametrize(
    "output",
    [None, False, 0, "", [], "Größe 😀", {"status": "failed", "size": 3}, "x" * 200_000],
    ids=lambda output: repr(output)[:30],
)
async def test_any_json_is_a_result(desk, output):
    await desk.chat().say("deploy()")
    ok(await desk.http(None).post(f"/api/callbacks/{desk.tokens[0]}", content=json.dumps(output)))
    await later(desk)
    assert [(result.status, result.output) for result in desk.told] == [("ok", output)]


@pytest.mark.parametrize(
    ("suffix", "body", "output"),
    [
        ("/", b"1", 1),
        ("?attempt=2&sig=abc", b"1", 1),
        ("%0A", b"1", 1),
        ("", b'\xef\xbb\xbf {"a": 1}\r\n', {"a": 1}),
        ("", '{"a": "é"}'.encode("utf-16"), {"a": "é"}),
        ("", b'"half \\ud83d"', "half \ufffd"),
    ],
)
async def test_an_untidy_request_is_taken(desk, suffix, body, output):
    await desk.chat().say("deploy()")
    headers = {"content-type": "text/plain", "authorization": "Basic eDp5", "origin": "https://ci"}
    url = f"/api/callbacks/{desk.tokens[0]}{suffix}"
    ok(await desk.http(None).post(url, content=body, headers=headers))
    await later(desk)
    assert desk.told[0].output == output


@pytest.mark.parametrize("body", ["Disk full", {"message": "Disk full"}])
async def test_an_error_is_the_calls_error(desk, body):
    chat = await desk.chat().say("deploy()")
    ok(await call_back(desk, body, "/error"))
    await later(desk)
    assert desk.outcomes == ["error"] and "Disk full" in desk.told[0].text
    assert states(await chat.reload()) == ["output-error"]


@pytest.mark.parametrize("path", ["", "/error"])
async def test_a_bad_body_is_refused_and_the_call_still_waits(desk, path):
    chat = await desk.chat().say("deploy()")
    url, service = f"/api/callbacks/{desk.tokens[0]}{path}", desk.http(None)
    for body in (b"", b"status=done", b'{"a":', b"NaN", b"\xff\xfe\xfd", b"[" * 100 + b"]" * 100):
        assert refused(await service.post(url, content=body))[0] == 400
    assert refused(await service.post(url, json="x" * 4_100_000)) == (413, "too_large")
    assert (await service.get(url)).status_code == 405
    assert await waits(chat) == ["callback"]
    assert ok(await call_back(desk)) == {"status": "stored"}


async def test_an_unknown_token_changes_nothing(desk):
    chat = await desk.chat().say("deploy()")
    (token,), (wait_id,), stored = desk.tokens, await waits(chat, "id"), desk.stored
    for other in ("x", "é" * 60, token[:-1], token[:-4] + "AAAA", token + "A", wait_id):
        assert refused(await call_back(desk, token=other)) == (404, "not_found")
    assert desk.stored == stored
    ok(await chat.http.delete(chat.path))
    assert refused(await call_back(desk)) == (404, "not_found")


async def test_no_person_answers_for_a_callback(desk):
    chat = await desk.chat().say("deploy()")
    (id,) = await waits(chat, "id")
    for who in ("ann", "root:admin"):
        assert await desk.inbox(who) == []
        assert refused(await desk.vote(id, who, data="done"))[0] == 404
    chat.calls[0].update(state="output-available", output="done")
    await chat.post()
    assert await waits(chat) == ["callback"]


@pytest.mark.parametrize("depth", [0, 1])
@pytest.mark.parametrize("ending", ["expiry", "stop", "withdrawal", "regenerate"])
async def test_a_late_result_reaches_only_the_audit_trail(desk, ending, depth):
    chat = await desk.chat().say(inside("deploy()") if depth else "deploy()")
    token = desk.tokens[0]
    if ending == "stop":
        await stop(chat)
    elif ending == "withdrawal":
        ok(await withdraw(chat, *await waits(chat, "id")))
    elif ending == "regenerate":
        await chat.send(trigger="regenerate-message", messageId=chat.messages.pop()["id"])
    await later(desk, 3601 if ending == "expiry" else 0)
    before = (await chat.history())["messages"]
    for _ in range(2):
        assert refused(await call_back(desk, token=token)) == (410, "too_late")
    await later(desk)
    assert (await chat.history())["messages"] == before
    own = [e for e in await audit(chat) if e.get("tool") == "deploy" and "outcome" in e]
    assert [(e["event"], e["outcome"]) for e in own] == [
        ("ended", "unknown"),
        ("late-result", "ok"),
    ]


async def test_a_job_has_a_day_by_default(desk, job):
    chat = await desk.chat().say("build()")
    await later(desk, DAY - 60)
    assert await status(chat) == "waiting"
    await later(desk, 61)
    assert desk.outcomes == ["unknown"]


async def test_a_result_in_time_stands_after_the_deadline_and_after_stop(desk):
    first, second = [await desk.chat().say("deploy()") for _ in range(2)]
    for token in desk.tokens:
        ok(await call_back(desk, token=token))
    await stop(second)
    await later(desk, DAY)
    assert [(await chat.reload()).calls[0]["output"] for chat in (first, second)] == ["built"] * 2


@pytest.mark.parametrize("ending", [ai.Later, lambda: "its own", lambda: 1 / 0])
async def test_a_result_that_beats_the_tools_return_counts(desk, job, ending):
    job.ending, chat = ending, desk.chat()
    async with desk.held("build", chat.say("build()")):
        assert ok(await call_back(desk)) == {"status": "stored"}
    assert (chat.calls[0]["output"], chat.text, desk.told[0].output) == ("built", "ok", "built")


async def test_a_tool_that_returns_a_value_has_used_its_one_result(desk, job):
    job.ending = lambda: "its own"
    await desk.chat().say("build()")
    assert refused(await call_back(desk)) == (410, "too_late")
    assert desk.told[0].output == "its own"


async def test_a_deadline_may_be_a_timedelta(desk, job):
    job.ending = lambda: ai.Later(expires_in=timedelta(hours=2))
    chat = await desk.chat().say("build()")
    await later(desk, 7100)
    assert await waits(chat) == ["callback"]


@pytest.mark.parametrize("is_answered", [True, False])
async def test_after_a_crash_the_call_waits_until_it_expires(desk, job, is_answered):
    chat = desk.chat(app=(app := desk.start()))
    async with desk.held("build", chat.say("build()")):
        await until(lambda: b'"shared"' in desk.stored)
        app.threads.store.fault = lambda operation: "down"
    desk.ahead += 31
    await desk.sweep()
    assert await waits(desk.chat(id=chat.id)) == ["callback"]
    if is_answered:
        ok(await call_back(desk))
    await later(desk, DAY)
    assert (desk.outcomes, len(desk.tokens)) == (["ok" if is_answered else "unknown"], 1)


async def test_the_token_is_the_same_on_a_restart(desk):
    @desk.tool(reentrant=True)
    async def build(ctx: ai.ToolContext):
        desk.tokens.append(ctx.callback.token)
        await ctx.sleep(60)
        return ai.Later()

    await desk.chat().say("build(), build()")
    await later(desk, 61)
    assert (len(desk.tokens), len(set(desk.tokens))) == (4, 2)


async def test_a_result_ends_a_call_that_sleeps_between_polls(desk):
    @desk.tool(reentrant=True)
    async def build(ctx: ai.ToolContext):
        desk.tokens.append(ctx.callback.token)
        await ctx.sleep(DAY)
        raise ai.ToolError("No word came.")

    chat = await desk.chat().say("build()")
    assert ok(await call_back(desk)) == {"status": "stored"}
    await later(desk)
    assert (await status(chat), desk.outcomes, len(desk.tokens)) == ("idle", ["ok"], 1)


@pytest.mark.parametrize("leak", ["result", "tool error", "exception", "event", "echo", "error"])
async def test_the_token_is_kept_out_of_results_errors_and_logs(desk, caplog, leak):
    @desk.tool()
    async def build(ctx: ai.ToolContext):
        desk.tokens.append(ctx.callback.token)
        url = ctx.callback.url
        if leak in ("tool error", "exception"):
            raise (ai.ToolError if leak == "tool error" else OSError)(f"Can't register {url}")
        if leak == "event":
            ctx.emit(ai.events.DataEvent(data_type="job", data={"hook": url}))
        return {"hook": url} if leak == "result" else ai.Later()

    caplog.set_level(logging.DEBUG, "sayso")
    chat = await desk.chat().say("build()")
    await call_back(desk, {"hook": desk.tokens[0]}, "/error" if leak == "error" else "")
    await later(desk)
    logged = [caplog.handler.format(r) for r in caplog.records if r.name.startswith("sayso")]
    told = [result.text for result in desk.told]
    shown = [chat.chunks, await chat.history(), await audit(chat), told, logged]
    assert told and desk.tokens[0][-20:] not in str(shown)


async def test_with_no_public_address_the_job_does_not_start(desk, monkeypatch):
    @desk.tool()
    async def build(ctx: ai.ToolContext) -> ai.Later:
        desk.effects.append(ctx.callback.url)
        return ai.Later()

    monkeypatch.delenv("SAYSO_PUBLIC_URL")
    await desk.chat().say("build()")
    assert (desk.effects, desk.outcomes) == ([], ["error"])
    assert "SAYSO_PUBLIC_URL" in desk.told[0].text


async def test_complete_does_the_same_from_code(desk):
    threads, ann = desk.start().threads, ai.Principal("ann")
    reply = await threads.send(ann, "t", "deploy(), deploy(version=2), deploy(seconds=10)")
    assert (reply.status, reply.approvals) == ("waiting", [])
    assert desk.tokens[0][-20:] not in "".join(step.model_dump_json() for step in reply.steps)
    assert await threads.complete(f" {desk.tokens[0]}\n", output={"took": timedelta(seconds=2)})
    assert not await threads.complete(desk.tokens[0], error="No")
    assert await threads.complete(desk.tokens[1], error=OSError("Disk full"))
    await later(desk, 11)
    assert desk.outcomes == ["ok", "error", "unknown"]
    with pytest.raises(GoneError):
        await threads.complete(desk.tokens[2], output=1)
    with pytest.raises(NotFoundError):
        await threads.complete("", output=1)


async def test_a_result_is_acknowledged_only_once_it_is_stored(desk):
    await desk.chat().say("deploy()")
    (app := desk.start()).threads.store.fault = lambda name: "down" if name == "append" else None
    response = await desk.http(None, app).post(f"/api/callbacks/{desk.tokens[0]}", json=1)
    assert refused(response) == (503, "store_unavailable")
    assert ok(await call_back(desk)) == {"status": "stored"}


async def test_a_result_needs_no_tool_on_the_deployment_that_takes_it(desk):
    chat = await desk.chat().say("deploy(); refund(amount=1)")
    del desk.tools["deploy"]
    ok(await call_back(desk))
    await later(desk)
    await approve(desk, chat, "ann")
    assert (await said(chat))[-1] == "ok ok"


async def test_a_result_closes_the_question_that_its_call_has_asked(desk):
    @desk.tool(reentrant=True)
    async def build(ctx: ai.ToolContext):
        desk.tokens.append(ctx.callback.token)
        await ai.hook("colour", payload=Choice, role="finance")

    await desk.chat().say(inside("build()"))
    ok(await call_back(desk))
    await later(desk)
    assert (desk.told[0].output, await desk.inbox(FIN), len(desk.tokens)) == ("ok", [], 1)


@pytest.mark.parametrize("is_answered", [True, False])
async def test_an_idempotent_job_restarts_with_its_token_unless_answered(desk, job, is_answered):
    desk.tool(idempotent=True)(job)
    await desk.crash("build", app := desk.start(), desk.chat(app=app).say("build()"))
    if not is_answered:
        await desk.sweep()
    ok(await call_back(desk, token=desk.tokens[0]))
    await later(desk)
    assert (desk.outcomes, desk.tokens) == (["ok"], desk.tokens[:1] * (2 - is_answered))


async def test_a_token_stays_hidden_after_a_restart(desk):
    @desk.tool(reentrant=True)
    async def build(ctx: ai.ToolContext):
        job = await ctx.once("start", lambda: {"hook": ctx.callback.url})
        await ctx.sleep(1)
        return job

    await desk.chat().say("build()")
    await later(desk, 2)
    assert desk.told[0].output["hook"].endswith("[hidden]")


async def test_a_job_that_times_out_as_it_starts_may_still_call_back(desk):
    @desk.tool(timeout=0.01)
    async def build(ctx: ai.ToolContext):
        desk.tokens.append(ctx.callback.token)
        await asyncio.sleep(60)

    chat = await desk.chat().say("build()")
    ok(await call_back(desk))
    await later(desk)
    assert (await said(chat))[-1] == "ok"
