"""A project from `sayso init`, changed by its owner, once nothing that it came from is left."""

import shutil
import sys

import pytest

from tests.platforms import building
from tests.platforms.building import run, uv
from tests.platforms.cycle import KEY, SETTINGS, pause, resume
from tests.platforms.on_lambda import OnLambda, client_of
from tests.platforms.on_vercel import FUNCTION, SUBSCRIBER, OnVercel
from tests.support.chat import Chat, client
from tests.support.loopback import Service
from tests.support.model_server import ModelServer, calls, desk
from tests.support.stores import fresh_store

pytestmark = pytest.mark.xdist_group("own project")

DUMMY_AWS = {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b", "AWS_REGION": "us-east-1"}
NEW_TOOL = '''
import jwt
import shop

@ai.tool
def count_orders(ctx: ai.ToolContext) -> str:
    """How many orders there are."""
    address = ctx.callback.url.partition("/api/")[0]
    return f"{shop.in_words(2)} with {jwt.__name__} at {address}"

agent = ai.Agent(
    tools=[count_orders, '''


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    building.tool("bin")
    home = tmp_path_factory.mktemp("own")
    origin = building.clone(home / "origin")
    run(uv(), "venv", "-q", "--python", sys.executable, cwd=origin)
    run(uv(), "pip", "install", "-q", "--python", ".venv", ".", cwd=origin)
    run(origin / ".venv/bin/sayso", "init", "My Désk", cwd=home)
    shutil.rmtree(origin)
    project = home / "My Désk"
    edit(project / "pyproject.toml", "dependencies = [\n", 'dependencies = [\n    "inflection",\n')
    edit(project / "pyproject.toml", "deploy = []", 'deploy = ["sayso-my-desk[jwt,postgres]"]')
    edit(project / "api/agent.py", "\nagent = ai.Agent(\n    tools=[", NEW_TOOL)
    (project / "shop.py").write_text("from inflection import ordinalize as in_words\n")
    building.plant_secrets(project)
    return project


async def works(http):
    chat = await Chat(http).say("How many?")
    assert chat.calls[0]["output"] == "2nd with jwt at https://desk.example"
    await resume(await pause(http), http)


@pytest.fixture
def settings():
    with fresh_store("postgres") as store, ModelServer(calls(("count_orders", {})), desk) as model:
        yield SETTINGS | store.env | model.env


async def test_it_builds_and_runs_on_vercel(project, python, settings, tmp_path):
    uploaded = building.upload(project, tmp_path / "uploaded")
    building.vercel_build(uploaded, env={"VERCEL_PYTHON_COMPILEALL": "0"})
    assert building.holds_secret(uploaded / FUNCTION) == []
    assert (uploaded / SUBSCRIBER).exists()
    settings |= {"VERCEL_PROJECT_PRODUCTION_URL": "desk.example"}
    with OnVercel(uploaded / FUNCTION, python, settings) as vercel:
        await works(client(vercel.url, KEY))


async def test_it_builds_and_runs_on_lambda(project, python, settings, tmp_path):
    building.sayso("package", cwd=project, env={"PYTHONPATH": str(project / "lib")})
    assert "sayso-my-desk" in building.osls("package", cwd=project, env=SETTINGS).stdout
    task = building.unzip(project / "build/lambda.zip", tmp_path / "task")
    assert building.holds_secret(task) == []
    assert 'name = "sayso"' not in (project / "uv.lock").read_text()
    with (
        Service({"FunctionUrl": "https://desk.example/", "AuthType": "NONE"}) as api,
        OnLambda(task, python, settings | DUMMY_AWS | {"AWS_ENDPOINT_URL": api.url}) as aws,
    ):
        await works(client_of(aws, KEY))
    (asked,) = api.requests
    assert asked.path.endswith("/functions/agent/url")
