import pytest

from tests.platforms.cycle import KEY, SETTINGS
from tests.platforms.queues import offline_queue
from tests.support.issuer import Issuer
from tests.support.loopback import Service
from tests.support.model_server import KEY as MODEL_KEY
from tests.support.model_server import ModelServer, calls, fails
from tests.support.stores import fresh_store

CRON = {"CRON_SECRET": "a-long-secret-for-the-cron"}

CARELESS = """
import sayso as ai
from sayso.stores.memory import MemoryStore

class Careless(MemoryStore):
    async def append(self, key, after, *rest):
        return await super().append(key, (await self.read(key)).head, *rest)

app = ai.create_app(ai.Agent(tools=[]), store=Careless())
"""


def verdicts(said):
    return {line.split()[1]: line.split()[0] for line in said.splitlines()}


@pytest.mark.parametrize(("kind", "platform"), [("kv", "vercel"), ("dynamodb", "lambda")])
def test_a_good_deployment_passes_and_leaves_nothing(sayso, kind, platform):
    with fresh_store(kind) as store, ModelServer() as model:
        passed, said = sayso("check", "--platform", platform, **SETTINGS | model.env | CRON)
        assert store.traffic.bytes_sent
        assert store.stored_bytes() == 0
    assert passed
    tried = dict.fromkeys(["settings", "sweep", "store", "model"], "ok")
    assert verdicts(said) == tried | {"waking": "note"}
    assert "waits for the sweep" in said
    assert len(model.requests) == 1
    assert not [secret for secret in (KEY, MODEL_KEY, *CRON.values()) if secret in said]


def test_it_names_what_is_missing_and_assumes_no_demo(sayso):
    passed, said = sayso("check", "--platform", "vercel")
    assert not passed
    for name in ("SAYSO_KEYS", "SAYSO_MODEL", "SAYSO_STORE", "CRON_SECRET"):
        assert any(line.startswith("FAIL") and name in line for line in said.splitlines())


def test_the_store_and_the_model_each_say_how_to_fix_them(sayso):
    with fresh_store("dynamodb") as store, ModelServer(fails(401)) as model:
        store.fail("read-only")
        passed, said = sayso("check", **SETTINGS | model.env)
    assert not passed
    assert [part for part, verdict in verdicts(said).items() if verdict == "FAIL"] == [
        "store",
        "model",
    ]
    assert "Allow dynamodb:PutItem" in said
    assert "OPENAI_API_KEY" in said


OWN = """
import sayso as ai

@ai.tool
def pay(amount: int):
    raise SystemExit("A check runs no tool.")

agent = ai.Agent({tools}, "Be brief.", settings=ai.ModelSettings(temperature=0.5))
app = ai.create_app(agent)
"""


def test_each_model_is_sent_the_agents_own_settings_and_tools(sayso, tmp_path):
    (tmp_path / "own.py").write_text(OWN.format(tools="[pay]"))
    two = {"SAYSO_MODEL": "openai-compatible:first, openai-compatible:second"}
    with ModelServer(fails(400), calls(("pay", {"amount": 1}))) as model:
        passed, said = sayso("check", "own:app", **SETTINGS | model.env | two)
    assert not passed
    assert [line.split()[0] for line in said.splitlines()[-2:]] == ["FAIL", "ok"]
    assert [request.json["model"] for request in model.requests] == ["first", "second"]
    for body in (request.json for request in model.requests):
        assert (body["temperature"], body["tools"][0]["function"]["name"]) == (0.5, "pay")
        assert body["messages"][0]["content"] == "Be brief."


@pytest.mark.parametrize(
    ("tools", "told"),
    [
        ("lambda ctx: ctx.context.tools", "AttributeError"),
        ("[ai.mcp.Server('a', URL)]", "HTTP 503"),
    ],
)
def test_tools_that_cant_be_listed_are_noted(sayso, tmp_path, tools, told):
    with Service() as down:
        down.status = 503
        (tmp_path / "api").mkdir()
        (tmp_path / "api/index.py").write_text(f"URL = {down.url!r}" + OWN.format(tools=tools))
        passed, said = sayso("check", **SETTINGS)
    assert (passed, verdicts(said)["tools"], told in said) == (True, "note", True)


TEAM = """
from contextlib import asynccontextmanager
import sayso as ai

@asynccontextmanager
async def lifespan(app):
    {entering}
    yield "Be kind."
    print("note lifespan left")

def team(ctx):
    return [ai.Agent(team).as_tool("peer", "Helps."), lead.as_tool("lead", "Leads.")]

model = ai.get_model("openai-compatible:small")
expert = ai.Agent(team, lambda ctx: ctx.deps).as_tool("expert", "Knows.", model=model)
lead = ai.Agent([expert])
app = ai.create_app(ai.Agent(team), lifespan=lifespan)
"""


def test_a_sub_agents_own_model_is_tried_inside_the_lifespan(sayso, tmp_path):
    (tmp_path / "team.py").write_text(TEAM.format(entering=""))
    with ModelServer() as model:
        passed, said = sayso("check", "team:app", **SETTINGS | model.env)
    assert passed
    assert [request.json["model"] for request in model.requests] == ["m", "small"]
    assert model.requests[1].json["messages"][0]["content"] == "Be kind."
    assert "the sub-agent expert's settings" in said
    assert said.endswith("lifespan left\n")


def test_a_lifespan_that_fails_says_why(sayso, tmp_path):
    (tmp_path / "unready.py").write_text(TEAM.format(entering="raise OSError('No database')"))
    with ModelServer() as model:
        passed, said = sayso("check", "unready:app", **SETTINGS | model.env)
    assert (passed, verdicts(said)["lifespan"], "No database" in said) == (False, "FAIL", True)


def test_a_new_projects_waking_is_tried_on_vercels_queue(sayso, tmp_path):
    def waking(platform, **env):
        _, said = sayso("check", "--platform", platform, **SETTINGS | env)
        return next(line for line in said.splitlines() if " waking " in line)

    sayso("init", ".")
    with fresh_store("kv"), offline_queue() as queue:
        assert "serverless.yml sets it up" in waking("lambda")
        assert "vercel env pull" in waking("vercel")
        env = queue.env | {"VERCEL_QUEUE_TOKEN": "t"}
        assert waking("vercel", **env).startswith("ok")
        assert [message.delay_seconds for message in queue.messages] == [0, 10]
        queue.refuse(401)
        assert waking("vercel", **env).startswith("FAIL")
        (tmp_path / "pyproject.toml").write_text("")
        assert "Nothing would receive" in waking("vercel", **env)


@pytest.mark.parametrize(("status", "verdict"), [(200, "ok"), (404, "FAIL")])
def test_the_sign_in_providers_keys_are_fetched(sayso, status, verdict):
    with Issuer() as issuer:
        issuer.status = status
        _, said = sayso("check", SAYSO_JWT_ISSUER=issuer.url, SAYSO_JWT_AUDIENCE="a", **SETTINGS)
    assert verdicts(said)["sign-in"] == verdict


def test_a_store_that_lets_two_writers_win_fails(sayso, tmp_path):
    (tmp_path / "careless.py").write_text(CARELESS)
    passed, said = sayso("check", "careless:app", **SETTINGS)
    assert not passed
    assert "conditional writes" in said


@pytest.mark.parametrize("line", ["CRON_SECRET=short", "SAYSO_LEASE_SECONDS=soon"])
def test_a_bad_value_in_dotenv_fails_by_name(sayso, tmp_path, line):
    (tmp_path / ".env").write_text(line)
    passed, said = sayso("check", **SETTINGS)
    assert not passed
    assert line.partition("=")[0] in said


def test_an_empty_mark_does_not_switch_the_platforms_rules_off(sayso):
    passed, said = sayso("check", "--platform", "vercel", VERCEL="", **SETTINGS)
    assert not passed
    assert "SAYSO_STORE" in said
