import json
import re
import signal
import threading
from fnmatch import fnmatchcase

import httpx
import pytest

from sayso.stores.dynamodb import IAM_ACTIONS
from tests.platforms import building
from tests.platforms.building import TEMPLATE
from tests.platforms.cycle import KEY, SETTINGS, pause, resume, turn_lines
from tests.platforms.on_lambda import SCHEDULED, OnLambda, client_of, event_for, runtime_command
from tests.platforms.on_vercel import OnVercel
from tests.platforms.runtime_api import runtime
from tests.support.chat import Chat, client
from tests.support.model_server import ModelServer, calls, says
from tests.support.needs import ROOT
from tests.support.stores import fresh_store

pytestmark = pytest.mark.xdist_group("bundles")

FOR_WAKING = (
    "lambda:InvokeFunction",
    "lambda:GetFunctionUrlConfig",
    "scheduler:CreateSchedule",
    "iam:PassRole",
)


@pytest.fixture
def table():
    with fresh_store("dynamodb") as backend:
        yield backend


@pytest.fixture(scope="module")
def resources(checkout, task):
    models = "bedrock:us.first-v1:0, anthropic:second, bedrock:third"
    building.osls("package", cwd=checkout, env=SETTINGS | {"SAYSO_MODEL": models})
    building.run(building.tool("bin/cfn-lint"), TEMPLATE, cwd=checkout)
    return json.loads((checkout / TEMPLATE).read_text())["Resources"]


def statements(resources):
    (policy,) = resources["IamRoleLambdaExecution"]["Properties"]["Policies"]
    return policy["PolicyDocument"]["Statement"]


def test_the_stack_streams_sweeps_and_keeps_its_table(resources, task):
    function = resources["AgentLambdaFunction"]["Properties"]
    settings = function["Environment"]["Variables"]
    assert set(settings) == {*SETTINGS, "SAYSO_STORE", "SAYSO_WAKE_ROLE", "AWS_LAMBDA_EXEC_WRAPPER"}
    assert (task / settings["AWS_LAMBDA_EXEC_WRAPPER"].removeprefix("/var/task/")).exists()
    assert function["Handler"] == runtime_command(task, "python", True)[1]["_HANDLER"]
    assert resources["AgentLambdaFunctionUrl"]["Properties"]["InvokeMode"] == "RESPONSE_STREAM"
    assert "Input" not in resources["AgentEventsRuleSchedule1"]["Properties"]["Targets"][0]
    assert resources["AgentLogGroup"]["Properties"]["RetentionInDays"]
    table = resources["Threads"]
    assert table["DeletionPolicy"] == table["UpdateReplacePolicy"] == "Retain"
    assert table["Properties"]["BillingMode"] == "PAY_PER_REQUEST"
    assert table["Properties"]["PointInTimeRecoverySpecification"]["PointInTimeRecoveryEnabled"]


def resolved(value):
    """A part of the template as CloudFormation would fill it in."""
    match value:
        case {"Fn::Join": [between, parts]}:
            return between.join(resolved(parts))
        case {"Fn::Split": [between, whole]}:
            return resolved(whole).split(between)
        case {"Fn::Sub": str(text)}:
            facts = {"Partition": "aws", "Region": "us-east-1", "AccountId": "1"}
            return re.sub(r"\$\{AWS::(\w+)\}", lambda found: facts[found[1]], text)
        case list():
            return list(map(resolved, value))
    return value


def test_the_role_allows_each_named_bedrock_model_and_no_other(resources):
    def allows(resource, profile=""):
        def fits(name, patterns):
            patterns = resolved(patterns)
            listed = [patterns] if isinstance(patterns, str) else patterns
            return any(fnmatchcase(f"arn:aws:bedrock:{name}", pattern) for pattern in listed)

        return any(
            fits(resource, each["Resource"])
            and all(fits(profile, *test.values()) for test in each.get("Condition", {}).values())
            for each in statements(resources)
            if each["Action"][0].startswith("bedrock:")
        )

    first = "us-east-1:1:inference-profile/us.first-v1:0"
    elsewhere = "us-west-2::foundation-model/a"
    assert allows(first) and allows(elsewhere, first)
    assert allows("us-east-1::foundation-model/third") and allows("us-east-1:1:project/default")
    assert not allows("us-east-1::foundation-model/second")
    assert not allows(elsewhere, "us-east-1:1:inference-profile/other")


def test_the_role_allows_what_the_store_calls(resources):
    """The stores' contract suite shows that the calls it makes need exactly IAM_ACTIONS."""
    allowed = {action: each for each in statements(resources) for action in each["Action"]}
    own = {action for action in allowed if not action.startswith("logs:")}
    assert own == IAM_ACTIONS | {"bedrock:InvokeModelWithResponseStream", *FOR_WAKING}
    for action in IAM_ACTIONS:
        assert allowed[action]["Resource"] == {"Fn::GetAtt": ["Threads", "Arn"]}


def test_waking_reaches_only_this_function_and_its_own_schedules(resources):
    name = resources["AgentLambdaFunction"]["Properties"]["FunctionName"]
    itself = f"arn:aws:lambda:us-east-1:1:function:{name}"
    allowed = {action: each for each in statements(resources) for action in each["Action"]}
    assert [resolved(allowed[action]["Resource"]) for action in FOR_WAKING] == [
        itself,
        itself,
        "arn:aws:scheduler:us-east-1:1:schedule/${WakeUps}/*",
        {"Fn::GetAtt": ["WakeRole", "Arn"]},
    ]
    assert resources["WakeUps"]["Properties"]["Name"] == name
    (policy,) = resources["WakeRole"]["Properties"]["Policies"]
    (only,) = policy["PolicyDocument"]["Statement"]
    assert (only["Action"], resolved(only["Resource"])) == ("lambda:InvokeFunction", itself)
    assert "RecursiveLoop" not in resources["AgentLambdaFunction"]["Properties"]


def test_every_setting_can_be_passed_on():
    code = "".join(file.read_text() for file in (ROOT / "lib").rglob("*.py"))
    read = set(re.findall(r'"((?:SAYSO|OPENAI|ANTHROPIC|AI_GATEWAY)_[A-Z_]*[A-Z])"', code))
    passed = set(re.findall(r"(?m)^ +([A-Z_]+): ", (ROOT / "serverless.yml").read_text()))
    assert read - passed == {"SAYSO_TIME_BUDGET_SECONDS"}  # Lambda tells the deadline.


def test_a_zip_for_another_architecture_is_refused(checkout, task, tmp_path):
    service = (checkout / "serverless.yml").read_text()
    (tmp_path / "serverless.yml").write_text(service.replace("x86_64", "arm64"))
    (tmp_path / "build").symlink_to(checkout / "build")
    done = building.osls("package", cwd=tmp_path, env=SETTINGS, check=False)
    assert done.returncode
    assert "run sayso package for this runtime and architecture" in done.stdout


def test_the_zip_has_bytecode_and_nothing_private(checkout, task):
    assert building.holds_secret(task) == []
    assert not (task / "tests").exists()
    assert not (task / "vercel").exists()
    for module in ("api/aws_lambda", "sayso/app", "starlette/routing"):
        folder, name = module.split("/")
        bytecode = (task / folder / f"__pycache__/{name}.cpython-312.pyc").read_bytes()
        assert bytecode[4] == 1, "It must be valid whatever the source's time."
    assert not [f for f in task.glob("sayso*/*.*") if str(checkout).encode() in f.read_bytes()]


@pytest.mark.parametrize(("streaming", "front"), [(True, "url"), (False, "http")])
async def test_the_whole_cycle_runs_on_dynamodb(task, python, table, streaming, front):
    with OnLambda(task, python, SETTINGS | table.env, streaming) as first:
        chat = await pause(client_of(first, KEY, front), "orders/1001 é%41")
    with OnLambda(task, python, SETTINGS | table.env, streaming) as second:
        await resume(chat, http := client_of(second, KEY, front))
        rejoined = await http.get(f"{chat.path}/stream")
        assert rejoined.extensions["streamed"] == streaming
        assert (rejoined.status_code, rejoined.text[:1]) == ((200, ":") if streaming else (204, ""))
        for other in ("http", "rest", "alb"):
            thread = await client_of(second, KEY, other).get(chat.path)
            assert (thread.json()["id"], thread.extensions["streamed"]) == (chat.id, False)
        assert (await client_of(second, None, front).get(chat.path)).status_code == 401
        assert json.loads(second.invoke(SCHEDULED))["failed"] == 0
        assert len(turn_lines(second.log)) == 1
        assert KEY not in second.log


async def test_a_thread_paused_on_vercel_resumes_on_lambda(function, task, python, table):
    with OnVercel(function, python, SETTINGS | table.env) as vercel:
        chat = await pause(client(vercel.url, KEY))
    with OnLambda(task, python, SETTINGS | table.env) as aws:
        await resume(chat, client_of(aws, KEY))


async def test_a_broken_deployment_says_what_to_set(task, python, table):
    with OnLambda(task, python, {}) as aws:
        refused = await client_of(aws).get("/api/chat")
        assert refused.status_code == 503
        assert all(name in refused.text for name in (*SETTINGS, "SAYSO_STORE"))
    with OnLambda(
        task, python, SETTINGS | table.env | {"SAYSO_STORE": " dynamodb://gone/ "}
    ) as aws:
        assert "sayso create-table" in (await client_of(aws).get("/api/health")).text
        assert "sayso create-table" in (await client_of(aws, KEY).get("/api/chat")).text
        assert "sayso create-table" in aws.log
    table.fail("read-only")
    with OnLambda(task, python, SETTINGS | table.env) as aws:
        chat = Chat(client_of(aws, KEY))
        chat.type("Hello")
        assert "Allow dynamodb:PutItem" in (await chat.post()).text
        assert "Allow dynamodb:PutItem" in aws.log


def chat_event(chat, text):
    chat.type(text)
    headers = {"authorization": f"Bearer {KEY}"}
    return event_for(httpx.Request("POST", "/api/chat", json=chat.body(), headers=headers))


async def test_tokens_leave_as_they_come_and_clients_survive_a_thaw(task, python, table):
    go_on = threading.Event()
    command, env = runtime_command(task, python, streaming=True)
    with (
        ModelServer(says("First", go_on, " and second.")) as model,
        runtime(command, env | SETTINGS | table.env | model.env, task) as api,
    ):
        chat = Chat(client_of(api, KEY))
        post = api.begin(chat_event(chat, "Hello"))
        post.read_until(b"First")
        go_on.set()
        assert b"and second." in post.read()

        api.process.send_signal(signal.SIGSTOP)
        model.drop_connections()
        table.fail("down", times=1)
        api.process.send_signal(signal.SIGCONT)
        await chat.reload()
        assert (await chat.say("Again")).text == "First and second."


async def test_without_waking_a_turn_that_wont_fit_is_left_for_the_sweep(task, python, table):
    command, env = runtime_command(task, python, streaming=True)
    lookup = calls(("lookup_order", {"order_id": "1001"}))
    with (
        ModelServer(lookup, says("Done.")) as model,
        runtime(command, env | SETTINGS | table.env | model.env, task) as api,
    ):
        chat = Chat(client_of(api, KEY))
        # The lookup may take ten seconds.
        api.invoke(chat_event(chat, "Hello"), seconds=10)
        assert (await chat.history())["status"] == "unfinished"
        assert json.loads(api.invoke(SCHEDULED))["resumed"] == 1
        assert (await chat.reload()).text == "Done."
