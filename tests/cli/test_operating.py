"""`sayso threads`, `audit`, `usage`, `erase` and `backfill`."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from contextlib import aclosing

import pytest
from pydantic import create_model

import sayso as ai
from sayso.stores import open_store
from sayso.testing import ScriptedModel, call
from tests.support.docs import blocks
from tests.support.operating import csv_rows, dump, released_writes
from tests.support.released import replay
from tests.support.stores import KINDS, fresh_store
from tests.threads.as_released import THREADS

ANN, FAY = ai.Principal("ann", source="key"), ai.Principal("fay", ["finance"], source="key")
SAYSO = [sys.executable, "-m", "sayso"]
PROJECT = """
import time, sayso as ai
from sayso.stores.sqlite import SqliteStore

class Slow(SqliteStore):
    def _read(self, *arguments):
        time.sleep(0.3)
        return super()._read(*arguments)

@ai.tool(require_approval=True)
def refund(note: str):
    open("paid", "w").close()

app = ai.create_app(ai.Agent([refund]), name="shop", store=Slow("shop.db"))
"""


@pytest.fixture
def backend(request):
    with fresh_store(getattr(request, "param", "sqlite")) as backend:
        yield backend


on_every_store = pytest.mark.parametrize("backend", KINDS, indirect=True)


def seed(*turns, drive=True, **options):
    """Each turn is a person, a thread and a note, which finance approves a refund for."""

    @ai.tool(require_approval=ai.Approval(role="finance"))
    def refund(note: str):
        return f"Paid for {note}"

    def script(request):
        last = request.messages[-1]
        return call("refund", note=last.text) if last.role == "user" else "Done."

    async def talk():
        app = ai.create_app(ai.Agent([refund]), model=ScriptedModel(script), **options)
        async with app.running():
            for person, thread, note in turns:
                (asked,) = (await app.threads.send(person, thread, note)).approvals
                fay = FAY.model_copy(update={"tenant": person.tenant})
                await app.threads.decide(fay, asked["id"], granted=True, drive=drive)

    asyncio.run(talk())


def seed_as_released(backend):
    async def write():
        async with aclosing(open_store(backend.url)) as store:
            await replay(released_writes(), store)

    asyncio.run(write())


def objects(ran):
    assert not ran.failure, ran.failure
    return [json.loads(line) for line in ran.lines]


@on_every_store
def test_an_operator_finds_reads_exports_totals_and_erases(run, backend):
    at_acme = ai.Principal("ann", tenant="acme", source="key")
    seed((ANN, "t1", "a kettle"), (ANN, "t2", "a toaster"), (at_acme, "t3", "an anvil"))

    listed = objects(run("threads", "--owner", " ann ", "--format", "JSON"))
    assert [(t["id"], t["title"]) for t in listed] == [("t2", "a toaster"), ("t1", "a kettle")]
    shown = run("threads", "--owner", "ann", "t1")
    said = ["a kettle", 'refund {"note":"a kettle"}', "refund: approved, fay voted"]
    assert [line.split("  ")[-1] for line in shown.lines[1:]] == [
        *said,
        "Paid for a kettle",
        "Done.",
    ]

    rows = csv_rows(run("audit", "--format", "csv", "--since", "2020/1").out)
    assert [row["thread_id"] for row in rows] == [*["t1"] * 4, *["t2"] * 4, "t1"]
    assert (rows[-1]["event"], rows[-1]["by"], rows[-1]["source"]) == ("read", "olga", "command")
    assert len(run("audit", "--tenant", "acme", "--owner", "ann").lines) == 1 + 4
    assert run("audit", "--until", "2020").out == ""
    (total,) = objects(run("usage", "--format", "json"))
    (by_day,) = csv_rows(run("usage", "--by", "day", "--tenant", "acme", "--format", "csv").out)
    assert (total["owner"], total["input_tokens"]) == ("ann", 2 * int(by_day["input_tokens"]))

    assert "Threads removed: 2" in run("erase", "ann", "--by", "Olga O.", typed=" Yes\r\n").out
    assert (b"kettle" in dump(backend), b"anvil" in dump(backend)) == (False, True)
    again = run("erase", "ann")
    assert (again.failure, "Nothing is stored for 'ann'" in again.err) == (0, True)
    (record,) = objects(run("audit", "--format", "json"))
    assert (record["event"], record["by"], record["person"]) == ("erased", "Olga O.", "ann")


@on_every_store
def test_a_backfill_completes_the_export_and_can_be_repeated(run, backend):
    seed_as_released(backend)
    assert all("sayso backfill" in run(command).err for command in ("audit", "usage"))
    first = run("backfill")
    assert [line.rpartition(": ")[2][0] for line in first.lines] == [str(len(THREADS)), "1"]
    export = run("audit", "--format", "json")
    assert {entry["thread_id"] for entry in objects(export)} == set(THREADS)
    assert "backfill" not in export.err
    assert "--purge-deleted" in run("erase", "ann", "--yes").err
    assert run("backfill", "--purge-deleted").lines[-1] == "Deleted threads purged: 1"
    assert "--purge-deleted" not in run("erase", "ann", "--yes").err


def test_a_thread_shows_attachments_big_values_questions_and_sleeps(run, backend):
    @ai.tool(reentrant=True)
    async def wait(ctx: ai.ToolContext):
        await ctx.sleep(3600)

    @ai.tool(reentrant=True)
    async def ask():
        await ai.hook("colour", payload=create_model("Colour", name=str))

    async def talk():
        model = ScriptedModel([[call("wait"), call("ask")]])
        app = ai.create_app(ai.Agent([wait, ask]), model=model)
        file = ai.messages.FilePart(url="data:text/plain,hi", media_type="text/plain", filename="a")
        async with app.running():
            await app.threads.send(ANN, "t", ai.user_message("x" * 100_000, file))

    asyncio.run(talk())
    rows = objects(run("threads", "--owner", "ann", "t", "--format", "json"))
    assert [row["text"] for row in rows[:2]] == ["x" * 100_000, "a"]
    waits = {row["kind"]: row["text"] for row in rows[4:]}
    assert waits == {"time": "wait: pending", "question": "colour: pending"}


def test_the_guides_commands_run(run, backend):
    seed((ANN, "order-17", "a kettle"))
    for line in "".join(blocks("docs/guides/operating.md", "sh")).splitlines():
        assert not run(*line.partition(" > ")[0].split()[1:], typed="y").failure, line
    assert b"kettle" not in dump(backend)


@pytest.mark.parametrize("typed", ["", "\n", "n\n", "yesterday\n"])
def test_without_a_yes_nothing_is_erased(run, backend, typed):
    seed((ANN, "t", "a kettle"))
    ran = run("erase", "ann", typed=typed)
    assert "'ann' from 'key' in the app 'sayso' on SqliteStore" in ran.err
    assert "Nothing was erased" in ran.failure
    assert len(objects(run("audit", "--format", "json"))) == 4


def test_namesakes_are_told_apart(run, backend, monkeypatch):
    monkeypatch.setenv("SAYSO_JWT_ISSUER", "https://id.example.com/")
    monkeypatch.setenv("SAYSO_JWT_AUDIENCE", "desk")
    by_token = ai.Principal("ann", source="jwt:https://id.example.com")
    seed((ANN, "t", "a kettle"), (by_token, "t", "an anvil"))
    assert f"--source key or --source {by_token.source}" in run("erase", "ann", "-y").failure
    assert not run("erase", "ann", "-y", "--source", "key").failure
    assert "an anvil" in run("threads", "--owner", "ann").out


def test_a_store_with_no_threads_may_be_the_wrong_one(run, backend):
    seed((ANN, "t", "a kettle"), name="shop")
    assert "SAYSO_NAME" in run("audit").err
    assert "wrong store" in run("erase", "ann", "--yes").failure


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["audit", "--since", "last week"], "`since` must be a date"),
        (["usage", "--since", "2027", "--until", "2026"], "later than"),
        (["audit", "--owner", ""], "--owner: it is empty"),
        (["erase", "ann", "--yes", "--tenant", " "], "--tenant: it is empty"),
        (["audit", "--format", "xlsx"], "csv"),
        (["threads", "--owner", "ann", "other"], "'ann' has no thread 'other'"),
        (["threads", "--owner", "Ann", "t"], "'Ann' has no threads"),
        (["usage", "--app", "nowhere:app"], "no module nowhere"),
        (["usage", "--app", "json:dumps"], "create_app()"),
    ],
)
def test_bad_input_is_named(run, backend, arguments, told):
    seed((ANN, "t", "a kettle"))
    ran = run(*arguments)
    assert ran.failure and told in f"{ran.err}{ran.failure}"
    assert ran.out == ""


def test_text_stays_text_in_every_format(run, backend):
    text = "=cmd|Zoë \x1b]0;title\x07\x9b2J\u202e\rforged\nline\u2028"
    seed((ANN, text[:-1], text))
    commands = (["threads", "--owner", "ann"], ["threads", "--owner", "ann", text[:-1]], ["audit"])
    for command in commands:
        rows = objects(run(*command, "--format", "json"))
        table, sheet = run(*command), run(*command, "--format", "csv").out
        assert len(table.lines) == len(rows) + 1 == len(csv_rows(sheet)) + 1
        assert "".join(table.lines).isprintable() and "Zoë" in table.out
        assert not set(sheet) & set("\x1b\x07\x9b\u202e") and '"=' not in sheet.replace('""', "")
    assert rows[0]["input"] == {"note": text}


def test_long_runs_show_progress_and_go_through_every_page(run, backend, monkeypatch):
    seed(*((ANN, f"t{number}", "a kettle") for number in range(17)))
    monkeypatch.setattr("sayso.cli.printing.PROGRESS_SECONDS", 0)
    monkeypatch.setattr("sayso.cli.reports._ENTRIES_A_PAGE", 30)
    monkeypatch.setattr("sayso.cli.reports.MAX_PAGE", 10)
    export = run("audit", "--format", "csv")
    assert (len(csv_rows(export.out)), "Entries so far: 60" in export.err) == (68, True)
    assert len(run("threads", "--owner", "ann").lines) == 1 + 17
    assert "Threads so far: 16" in run("erase", "ann", "--yes").err


def test_it_uses_the_projects_app_and_needs_no_model_and_runs_no_tool(run, tmp_path):
    seed((ANN, "t", "a kettle"), drive=False, name="shop", store="sqlite:///shop.db")
    (tmp_path / "shop.py").write_text(PROJECT)
    (tmp_path / ".env").write_text("SAYSO_MODEL=openai:gpt-5\n")
    ran = run("threads", "--owner", "ann", "t", "--app", "shop.py")
    assert "The thread is unfinished" in ran.err
    assert len(run("audit", "--app", "shop:app").lines) == 1 + len(["asked", "approved", "read"])
    assert not (tmp_path / "paid").exists()


def test_a_file_is_utf_8_in_any_locale_and_a_closed_pipe_is_no_error(backend, tmp_path):
    seed((ANN, "Zoë", "a kettle"))
    command, env = [*SAYSO, "audit", "--format", "csv"], {**os.environ, "PYTHONIOENCODING": "ascii"}
    assert "Zoë" in subprocess.check_output(command, env=env, cwd=tmp_path).decode("utf-8-sig")
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as pipe:
        cut = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, cwd=tmp_path)
    assert (cut.returncode, cut.stderr) == (141, b"")


def test_ctrl_c_at_the_question_ends_it_at_once(backend, tmp_path):
    seed((ANN, "t", "a kettle"))
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*SAYSO, "erase", "ann"], cwd=tmp_path, **pipes) as asking:
        said = b""
        while b"[y/N]" not in said:
            said += asking.stderr.read1() or pytest.fail(said.decode())
        asking.send_signal(signal.SIGINT)
        assert (asking.wait(60), asking.stderr.read()) == (130, b"")
    assert b"kettle" in dump(backend)


@pytest.mark.parametrize("backend", ["postgres"], indirect=True)
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_backfill_that_is_interrupted_is_finished_by_the_next(run, backend, tmp_path, how):
    seed_as_released(backend)
    expected, writes = objects(run("audit", "--owner", "ann", "--format", "json")), []

    def interrupt_at_the_third_write(request):
        writes.extend([request] * request.writes)
        if len(writes) == 3 and request.writes:
            running.send_signal(how)

    backend.intercept = interrupt_at_the_third_write
    with subprocess.Popen([*SAYSO, "backfill"], cwd=tmp_path, stderr=subprocess.PIPE) as running:
        assert running.communicate()[1] == b""
    assert running.returncode in (130, -signal.SIGKILL)
    assert not run("backfill").failure
    exported = objects(run("audit", "--format", "json"))
    assert sorted(exported, key=json.dumps) == sorted(expected, key=json.dumps)
