"""A project that the released `sayso init` made, with today's library and no waking set up."""

import sys

import pytest

from tests.platforms import building
from tests.platforms.cycle import KEY, SETTINGS, SHORT_BUDGET
from tests.support.chat import Chat, client
from tests.support.desk import ok, status
from tests.support.docs import examples
from tests.support.model_server import ModelServer, calls, says
from tests.support.needs import ROOT
from tests.support.released import FORMAT_1, checkout
from tests.support.server import Server
from tests.support.stores import fresh_store


def test_the_docs_add_what_a_new_project_has():
    ((code, _),), ((toml, _),) = (
        examples("docs/guides/vercel.md", kind) for kind in ("python", "toml")
    )
    assert (ROOT / "api/vercel_queue.py").read_text().endswith(code.partition("\n")[2])
    assert set(toml.splitlines()) <= set((ROOT / "pyproject.toml").read_text().splitlines())


@pytest.mark.parametrize("mark", ["VERCEL", "AWS_LAMBDA_FUNCTION_NAME"])
async def test_it_falls_back_on_the_sweep_and_logs_no_error(tmp_path, mark):
    released = {"PYTHONPATH": f"{checkout(FORMAT_1).name}/lib"}
    building.sayso("init", project := tmp_path / "old", cwd=tmp_path, env=released)
    building.run(sys.executable, "-m", "sayso.platforms.vercel", cwd=project)
    with (
        fresh_store("kv") as store,
        ModelServer(calls(("lookup_order", {"order_id": "1001"})), says("Done.")) as model,
        (tmp_path / "log").open("w") as log,
    ):
        env = SETTINGS | SHORT_BUDGET | store.env | model.env | {mark: "1", "CRON_SECRET": KEY * 2}
        with Server("api.index:app", env | {"PYTHONPATH": ""}, project, log) as server:
            chat = await Chat(client(server.url, KEY)).say("Hello")
            assert await status(chat) == "unfinished"
            assert ok(await client(server.url, KEY * 2).get("/api/sweep"))["resumed"] == 1
            assert (await chat.reload()).text == "Done."
    assert all(line.startswith('{"event": "turn"') for line in (tmp_path / "log").open())
