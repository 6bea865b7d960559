"""Big values are kept apart and linked to, no response passes 4 MB, and a thread has a limit."""

import base64

import pytest

import sayso as ai
from sayso.events import DataEvent
from tests.support.chat import Chat, client, make_app
from tests.support.desk import REFUND, ok, refused, status, stop

CAP = 4_000_000
PHOTO = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 400


def attach(chat, text, data=PHOTO, name="Überweisung März.png"):
    chat.type(text)
    url = f"data:image/png;base64,{base64.b64encode(data).decode()}"
    chat.reply["parts"].append({"type": "file", "url": url, "filename": name})
    return chat.send()


async def pages(http, path, field):
    found, cursor = [], ""
    while cursor is not None:
        response = await http.get(path, params={"cursor": cursor} if cursor else None)
        assert len(response.content) < CAP
        found.append(ok(response)[field])
        cursor = response.json().get("next")
    return found


@pytest.mark.parametrize("id", ["1", "tickets/7 ü?#%"])
async def test_a_file_is_served_by_its_link_and_survives_an_edit(desk, id):
    chat = await (await attach(desk.chat(id=id), "Look")).reload()
    link = chat.messages[0]["parts"][1]["url"]
    fetched = await desk.http().get(link)
    assert (fetched.content, fetched.headers["content-type"]) == (PHOTO, "image/png")
    assert "%C3%9Cberweisung" in fetched.headers["content-disposition"]
    assert refused(await desk.http("bob").get(link))[0] == 404

    del chat.messages[1:]
    chat.messages[0]["parts"][0]["text"] = "Look again"
    await chat.send()
    assert base64.b64decode(desk.model.requests[-1].messages[0].parts[1].url[22:]) == PHOTO
    assert desk.stored.count(base64.b64encode(PHOTO)) == 1
    assert (await chat.http.get((await chat.reload()).messages[0]["parts"][1]["url"])).is_success


@pytest.mark.parametrize("path", ["/api/chat/1", "/api/people/ann"])
async def test_big_values_of_every_kind_leave_with_their_thread(desk, path):
    big = {kind: f"{kind} " * 60_000 for kind in ("prompt", "result", "data", "job", "client")}
    desk.found, tokens = big["result"], []

    @desk.tool()
    async def deploy(ctx: ai.ToolContext) -> ai.Later:
        ctx.emit(DataEvent(data_type="log", data=big["data"]))
        tokens.append(ctx.callback.token)
        return ai.Later()

    @desk.tool(client=True)
    async def scan(): ...

    other = await attach(desk.chat("bob", id="1"), "The same photo")
    chat = await attach(
        desk.chat("ann:erase", id="1"), f"lookup() deploy(); scan() {big['prompt']}"
    )
    ok(await desk.http(None).post(f"/api/callbacks/{tokens[0]}", json=big["job"]))
    await desk.wake()
    (await chat.reload()).calls[-1].update(state="output-available", output=big["client"])
    await chat.send()
    assert [result.output for result in desk.told] == [big[k] for k in ("result", "job", "client")]
    journal = max(desk.store.batches.values(), key=len)
    assert sum(map(len, journal.values())) < 150_000

    ok(await chat.http.delete(path))
    assert [kind for kind in big if f"{kind} {kind}".encode() in desk.stored] == []
    assert desk.stored.count(base64.b64encode(PHOTO)) == 1
    link = (await other.reload()).messages[0]["parts"][1]["url"]
    assert (await desk.http("bob").get(link)).content == PHOTO


async def test_a_long_history_is_paged_from_its_end(desk):
    desk.rule, chat = ai.Approval(role="finance"), desk.chat()
    for n in range(9):
        chat.messages = []
        await chat.say(f"{n} " + "é " * 300_000)
    [id] = (await chat.say(REFUND)).approval_ids
    for who, path in (("ann", chat.path), ("mia:finance", f"/api/approvals/{id}")):
        read = await pages(desk.http(who), path, "messages")
        prompts = [
            m["parts"][0]["text"] for page in read[::-1] for m in page if m["role"] == "user"
        ]
        assert (len(read), [text[0] for text in prompts]) == (3, [*"012345678r"])
        assert {len(text) for text in prompts[:-1]} == {600_002}


def publishing(count, rule):
    """An app whose model asks to publish `count` texts of 900 KB, in one step."""

    @ai.tool(require_approval=rule)
    async def publish(text: str): ...

    calls = [ai.testing.call("publish", text=str(n) * 900_000) for n in range(count)]
    return make_app(ai.Agent([publish]), ai.testing.ScriptedModel([calls, "Done."]))


@pytest.mark.parametrize(
    "path", ["/api/chat/1", "/api/chat/1/audit", "/api/audit", "/api/approvals?status=decided"]
)
async def test_no_answer_about_big_arguments_passes_the_cap(path):
    app = publishing(5, ai.Approval(role="editor", remember=ai.Remember()))
    await Chat(client(app), "1").say("Go")
    editor = client(app, "ann2:editor")
    waiting = [a for page in await pages(editor, "/api/approvals", "approvals") for a in page]
    assert [approval["input"]["text"][-1] for approval in waiting] == [*"01234"]
    for approval in waiting:
        yes = {"granted": True, "remember": True}
        ok(await editor.post(f"/api/approvals/{approval['id']}", json=yes))
    response = await (editor if "approvals" in path else client(app, "ann:admin")).get(path)
    assert (response.status_code, len(response.content) < CAP) == (200, True)


async def test_many_big_results_in_one_reply_are_each_reached_by_a_link(desk):
    desk.found = "x" * 250_000
    chat = desk.chat()
    chat.type(" ".join(f"lookup(order={n})" for n in range(20)))
    assert len((await chat.post()).content) < CAP
    assert len((await chat.http.get(chat.path)).content) < CAP
    outputs = [call["output"] for call in (await chat.reload()).calls]
    linked = [ok(await chat.http.get(out["url"])) if "url" in out else out for out in outputs]
    assert linked == [desk.found] * 20


@pytest.mark.parametrize("limit", ["MAX_THREAD_BYTES", "MAX_VALUE_BYTES"])
async def test_a_full_thread_refuses_a_message_and_can_still_be_settled(desk, monkeypatch, limit):
    desk.rule = ai.Approval(role="finance")
    chat = await attach(desk.chat(), f"{REFUND} refund(amount=5)")
    monkeypatch.setattr(f"sayso.threads.plans.prompting.{limit}", 1_000)
    first, _ = chat.approval_ids
    chat.type("Hello")
    assert refused(response := await chat.post()) == (413, "thread_full")
    assert "Start a new one" in response.text
    ok(await desk.vote(first, "mia:finance"))
    assert (desk.paid, await status(chat), await stop(chat)) == ([40], "waiting", "idle")
    ok(await chat.http.delete(chat.path))
