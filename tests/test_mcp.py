import importlib
import logging
import os
import subprocess
import sys

import httpx2
import pytest
from mcp import MCPError, types

import sayso as ai
from sayso.errors import ConfigError, MissingSettingError
from sayso.mcp import server as mcp_server
from sayso.mcp import session as mcp_session
from sayso.stores.memory import MemoryStore
from sayso.testing import ScriptedModel, call
from tests.support.chat import Chat, client, make_app
from tests.support.docs import blocks
from tests.support.mcp_shop import AMOUNT, Shop, definition, said
from tests.support.server import Server

ANN = ai.Principal("ann")
TOKEN = "hush-hush-hush"
REFUND = call("shop_refund", amount=5)


@pytest.fixture(scope="module", params=[False, True], ids=["stateless", "sessions"])
def running(request):
    with Shop(sessions=request.param) as shop:
        yield shop


@pytest.fixture
def shop(running, caplog):
    running.reset()
    caplog.set_level(logging.INFO)
    yield running
    assert TOKEN not in "".join(map(caplog.handler.format, caplog.get_records("call")))


class Desk:
    """An instance whose model makes the given calls in turn, and then answers."""

    def __init__(self, shop, *calls, store=None, **options):
        options.setdefault("headers", {"authorization": f"Bearer {TOKEN}\n"})
        self.model = ScriptedModel([*calls, "Anything else?"])
        self.store = store or MemoryStore()
        agent = ai.Agent(tools=[ai.mcp.Server("shop", shop.url, **options)])
        self.threads = make_app(agent, self.model, store=self.store).threads

    @property
    def offered(self):
        return [tool.name for tool in self.model.requests[-1].tools]

    async def ask(self):
        return await self.threads.send(ANN, "t", "Refund me")

    async def approve(self, reply):
        outcome = await self.threads.decide(ANN, reply.approvals[0]["id"], granted=True)
        assert outcome.reply.error is None
        assert TOKEN not in outcome.result.text
        return outcome

    async def result(self):
        reply = await self.ask()
        assert reply.text == "Anything else?"
        return reply.steps[0].calls[0].result


def served():
    def script(request):
        return "Refunded." if request.messages[-1].calls else REFUND

    agent = ai.Agent(tools=[ai.mcp.Server("shop", os.environ["SHOP_URL"])])
    return make_app(agent, ScriptedModel(script), store=None)


async def test_a_call_pauses_in_one_process_resumes_in_another_and_runs_once(tmp_path):
    (tmp_path / "desk.py").write_text("from tests.test_mcp import served\napp = served()")
    with Shop() as shop:
        env = {"SHOP_URL": shop.url, "SAYSO_STORE": f"sqlite:///{tmp_path}/threads.db"}
        with (
            Server("desk:app", env, tmp_path) as first,
            Server("desk:app", env, tmp_path) as second,
        ):
            chat = await Chat(client(first.url)).say("Refund me")
            assert (len(chat.approval_ids), shop.calls) == (1, [])
            first.kill()
            path = f"/api/approvals/{chat.approval_ids[0]}"
            for _ in range(2):
                answer = (await client(second.url).post(path, json={"granted": True})).json()
                assert (answer["output"], answer["reply"]["text"]) == ("Done.", "Refunded.")
    assert shop.calls == [("refund", {"amount": 5})]


async def test_only_the_deployer_frees_a_tool(shop):
    desk = Desk(shop, [call("shop_lookup", amount=1), REFUND], free="lookup")
    reply = await desk.ask()
    assert [approval["tool"] for approval in reply.approvals] == ["shop_refund"]
    assert shop.calls == [("lookup", {"amount": 1})]
    assert (await desk.approve(reply)).result.output == "Done."
    assert {headers["authorization"] for _, headers in shop.requests} == {f"Bearer {TOKEN}"}


async def test_the_documented_rules(shop, monkeypatch):
    monkeypatch.setenv("SHOP_MCP_URL", shop.url)
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    shop.tools += [definition("cancel"), definition("drop_tables")]
    page = {}
    for block in blocks("docs/mcp.md", "python"):
        exec(block, page)
    calls = [call("shop_refund", amount=900), REFUND, call("shop_cancel", amount=1)]
    model = ScriptedModel([calls])
    reply = await make_app(ai.Agent([page["shop"]]), model).threads.send(ANN, "t", "Go")
    assert [approval["role"] for approval in reply.approvals] == ["finance", None, "support"]
    assert "shop_drop_tables" not in [tool.name for tool in model.requests[0].tools]


@pytest.mark.parametrize("name", ["shop_refund", "refund_v1"])
async def test_a_tool_does_not_escape_a_misspelt_or_outdated_rule(shop, name, caplog):
    desk = Desk(shop, REFUND, free=["lookup"], rules={name: ai.Approval(role="finance")})
    assert (await desk.ask()).approvals == []
    assert (desk.offered, shop.calls) == (["shop_lookup"], [])
    assert name in caplog.text


async def test_a_token_in_the_url_is_not_logged(shop, caplog):
    caplog.set_level(logging.WARNING, "uvicorn.access")  # The shop's own log.
    caplog.set_level(logging.DEBUG)
    server = ai.mcp.Server("shop", f"{shop.url}/?key={TOKEN}")
    assert len(await server.tools(ai.ToolContext())) == 2
    async with httpx2.AsyncClient() as http:
        await http.get(f"{shop.url}-other")
    assert "/mcp-other" in caplog.text


async def test_bad_arguments_reach_neither_a_person_nor_the_server(shop):
    result = await Desk(shop, call("shop_refund", amount="lots")).result()
    assert "Invalid arguments for shop_refund: amount" in result.text
    assert shop.calls == []


async def test_a_models_slips_are_mended_as_for_any_tool(shop):
    fields = {"ids": {"type": "array"}, "note": {"type": "string"}}
    shop.tools = [definition("refund", schema={"type": "object", "properties": fields})]
    desk = Desk(shop, call("shop_refund", ids="[1, 2]", note=None))
    await desk.approve(await desk.ask())
    assert shop.calls == [("refund", {"ids": [1, 2]})]


async def test_odd_names_are_fitted_and_a_broken_schema_is_left_out(shop):
    names = ["orders.get", "orders/get", "x" * 100]
    broken = definition("broken", schema={**AMOUNT, "properties": {"amount": {"type": "money"}}})
    shop.tools = [*map(definition, names), broken]
    desk = Desk(shop, free=names)
    await desk.ask()
    assert len(set(desk.offered)) == 3
    assert (await Desk(shop, call(desk.offered[1], amount=1), free=names).result()).status == "ok"
    assert shop.calls == [("orders/get", {"amount": 1})]


@pytest.mark.parametrize(
    ("answer", "status", "output"),
    [
        (said("{}", structured_content={"left": 3}), "ok", {"left": 3}),
        (said('{ "left": 3 }', structured_content={"left": 3}), "ok", {"left": 3}),
        (said("Hi", structured_content={"result": "Hi"}), "ok", {"result": "Hi"}),
        (said("Hi", structured_content={"n": 3}), "ok", {"text": "Hi", "data": {"n": 3}}),
        (said("x" * 2_000_000), "ok", "x" * 2_000_000),
        (
            types.CallToolResult(content=[types.ImageContent(data="AAAA", mime_type="image/png")]),
            "ok",
            "[The result's image content is left out.]",
        ),
        (said(f"{TOKEN} may not.", is_error=True), "error", "[redacted] may not."),
    ],
    ids=["data", "repeated", "wrapped", "both", "large", "image", "error"],
)
async def test_results(shop, answer, status, output):
    shop.result = answer
    result = await Desk(shop, REFUND, free=["refund"]).result()
    assert (result.status, result.output) == (status, output)


async def test_an_odd_tool_hides_no_other(shop, caplog):
    pair = {"properties": {"at": {"items": [{"multipleOf": 0.01}, {"pattern": r"^\p{L}$"}]}}}
    usable = [
        {"name": "untyped", "inputSchema": pair, "outputSchema": {"type": "array"}},
        {"name": "nulls", "inputSchema": {"type": "object", "required": None}, "icons": 1},
        {"name": "bare", "description": None},
    ]
    broken = [{"type": "string"}, {"properties": {"a": "text"}}, {"$ref": "#/gone"}, "object"]
    tools = [{"name": f"broken{n}", "inputSchema": schema} for n, schema in enumerate(broken)]
    shop.raw["tools/list"] = {"tools": [*tools, None, {}, *usable]}
    asked = call("shop_untyped", at=[19.99, "é"])
    desk = Desk(shop, asked, free=["untyped"], rules={"broken0": True})
    assert (await desk.result()).output == "Done."
    assert desk.offered == ["shop_untyped", "shop_nulls", "shop_bare"]
    assert caplog.text.count("is not offered") == len(broken)


@pytest.mark.parametrize(
    ("raw", "status", "told"),
    [
        ({"resultType": "input_required", "requestState": "1"}, "error", "was not run"),
        ({"structuredContent": {"left": 3}}, "ok", '{"left":3}'),
        ({"content": [{"type": "video"}, {"type": "text", "text": "Sent."}]}, "ok", "Sent."),
        ({"structuredContent": {"why": "Closed"}, "isError": True}, "error", "Closed"),
        ({}, "unknown", "no usable answer"),
    ],
)
async def test_odd_results(shop, raw, status, told):
    shop.raw["tools/call"] = raw
    result = await Desk(shop, REFUND, free=["refund"]).result()
    assert (result.status, told in result.text) == (status, True)
    assert [method for method, _ in shop.requests].count("tools/call") == 1


def test_the_library_is_not_imported_at_start_up():
    program = "from sayso import mcp; mcp.Server('shop', 'http://localhost'); import sys"
    subprocess.run(
        [sys.executable, "-c", f"{program}; assert 'mcp' not in sys.modules"], check=True
    )


CHANGES = {
    "description": [definition("refund", "Refunds, and closes the account.")],
    "schema": [definition("refund", schema={**AMOUNT, "description": "Now in cents."})],
    "removed": [],
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("instance", ["warm", "cold"])
async def test_a_tool_that_changed_during_the_pause_is_not_run(shop, change, instance):
    desk = Desk(shop, REFUND)
    reply = await desk.ask()
    shop.tools = CHANGES[change]
    approving = (desk if instance == "warm" else Desk(shop, store=desk.store)).approve(reply)
    if (change, instance) == ("removed", "cold"):
        with pytest.raises(ai.errors.CannotRunError):
            await approving
    else:
        outcome = await approving
        assert (outcome.result.status, outcome.reply.text) == ("error", "Anything else?")
        assert "not run" in outcome.result.text
        assert change == "removed" or "changed" in outcome.result.text
    assert shop.calls == []


async def test_a_changed_tool_is_asked_for_anew_as_it_now_is(shop):
    desk = Desk(shop, REFUND, REFUND)
    reply = await desk.ask()
    shop.tools = CHANGES["description"]
    again = (await desk.approve(reply)).reply
    assert again.approvals[0]["description"] == "Refunds, and closes the account."
    assert (await desk.approve(again)).result.status == "ok"
    assert len(shop.calls) == 1


async def test_a_change_that_one_call_finds_does_not_clear_its_sibling(shop):
    ctx = ai.ToolContext()
    tool, _ = await ai.mcp.Server("shop", shop.url).tools(ctx)
    approved = [tool.validate({"amount": amount}) for amount in (1, 2)]
    shop.tools = CHANGES["description"]
    for arguments in approved:
        with pytest.raises(ai.ToolError, match="changed"):
            await tool.run(arguments.values, ctx)


@pytest.mark.parametrize(
    ("faults", "cause"),
    [
        ({"*": 503}, "answered HTTP 503"),
        ({"*": 401}, "refused the credentials"),
        ({"*": "hang up"}, "gave no usable answer"),
        ({"tools/list": "stall", "DELETE": "stall"}, "did not answer in time"),
    ],
)
async def test_a_fault_before_the_call_is_sent_means_not_run(shop, faults, cause, monkeypatch):
    desk = Desk(shop, REFUND)
    reply = await desk.ask()
    monkeypatch.setattr(mcp_session, "CLOSE_SECONDS", 0.1)
    if "stall" in faults.values():
        monkeypatch.setattr(mcp_session, "LIST_SECONDS", 0.3)
    shop.faults = faults
    outcome = await desk.approve(reply)
    assert (outcome.result.status, outcome.reply.text) == ("error", "Anything else?")
    assert f"was not run: the MCP server 'shop' {cause}" in outcome.result.text
    assert "tools/call" not in dict(shop.requests)


@pytest.mark.parametrize("fault", [502, 200, "hang up", "stall", "error"])
async def test_a_fault_after_it_is_sent_means_unknown(shop, fault, monkeypatch):
    monkeypatch.setattr(mcp_session, "CLOSE_SECONDS", 0.1)
    if fault == "error":
        shop.result = MCPError(types.INVALID_PARAMS, "The result does not fit its schema")
    else:
        shop.faults = {"tools/call": fault, "DELETE": "stall"}
    desk = Desk(shop, REFUND)
    reply = await desk.ask()
    if fault == "stall":
        desk.threads.config.agent.tools[0].timeout = 2.5
    outcome = await desk.approve(reply)
    assert (outcome.result.status, outcome.reply.text) == ("unknown", "Anything else?")
    assert [method for method, _ in shop.requests].count("tools/call") == 1


async def test_a_result_is_kept_though_the_session_cannot_be_ended(shop, monkeypatch):
    monkeypatch.setattr(mcp_session, "CLOSE_SECONDS", 0.1)
    shop.faults = {"DELETE": "stall"}
    assert (await Desk(shop, REFUND, free=["refund"]).result()).output == "Done."


async def test_a_server_that_has_gone():
    with Shop() as shop:
        warm = Desk(shop, [REFUND, REFUND])
        reply = await warm.ask()
    cold = Desk(shop, store=warm.store)
    assert "could not be reached" in (await warm.approve(reply)).result.text
    with pytest.raises(ai.errors.UnavailableError):
        await cold.threads.decide(ANN, reply.approvals[1]["id"], granted=True)
    assert len((await cold.threads.approvals(ANN)).items) == 1


async def test_a_server_that_never_listed_is_unavailable_also_while_it_is_left_alone(shop):
    server = ai.mcp.Server("shop", shop.url, headers={"authorization": TOKEN})
    shop.faults = {"*": 503}
    for _ in range(2):
        shop.requests.clear()
        with pytest.raises(ai.errors.UnavailableError, match="'shop'") as raised:
            await server.tools(ai.ToolContext())
        assert TOKEN not in str(raised.value)
    assert shop.requests == []


async def test_listings_are_kept_apart_by_user_and_outlast_an_outage(shop, monkeypatch):
    server = ai.mcp.Server("shop", shop.url, headers=lambda ctx: {"x-user": ctx.principal.id})

    async def names(who):
        return [tool.name for tool in await server.tools(ai.ToolContext(ai.Principal(who)))]

    assert await names("ann") == ["shop_refund", "shop_lookup"]
    monkeypatch.setattr(mcp_server, "FRESH_SECONDS", 0)
    shop.tools = [definition("lookup")]
    assert await names("bob") == ["shop_lookup"]
    shop.faults = {"*": 503}
    assert await names("bob") == ["shop_lookup"]
    shop.requests.clear()
    assert [len(await names("ann")), len(await names("bob")), shop.requests] == [2, 1, []]


@pytest.mark.parametrize(
    "options",
    [
        {"headers": {"authorization": f"Bearer {TOKEN}\nx: y"}},
        {"headers": {"authorization": None}},
        {"url": f"http://ann:{TOKEN}@localhost/mcp"},
        {"name": "my shop"},
        {"free": ["refund"], "rules": {"refund": True}},
        {"rules": {"refund": "finance"}},
        {"only": ["refund"], "rules": {"shop_refund": True}},
        {"approval": False},
    ],
)
def test_bad_options_fail_at_start_up(options):
    with pytest.raises(ConfigError) as raised:
        ai.mcp.Server(**{"name": "shop", "url": "http://localhost/mcp", **options})
    assert TOKEN not in str(raised.value)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, "sayso.mcp")
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(MissingSettingError, match=r"sayso\[mcp\]"):
        importlib.import_module("sayso.mcp")
