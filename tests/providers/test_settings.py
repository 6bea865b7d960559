import asyncio
import json
import sys

import pytest

from sayso.conversation.draft import Draft
from sayso.errors import ConfigError, MissingSettingError, ModelError
from sayso.invocation import Invocation
from sayso.messages import user_message
from sayso.models import ModelRequest
from sayso.providers import get_model
from tests.support.model_server import ModelServer, Reply, fails
from tests.support.provider_wires import Step, bedrock
from tests.support.strict_providers import PROVIDERS, StrictProvider


async def ask(model):
    draft = Draft()
    await model.generate(ModelRequest([user_message("Hi")]), draft)
    return draft.message(model.id).text


@pytest.fixture(autouse=True)
def no_aws_files(monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.delenv("VERCEL_OIDC_TOKEN", raising=False)


@pytest.mark.parametrize("name", PROVIDERS)
async def test_settings_work_as_they_are_pasted(name, monkeypatch):
    with StrictProvider(name) as provider:
        for variable, value in {**provider.env, "AWS_SECRET_ACCESS_KEY": "testing"}.items():
            pasted = value.replace("http:", "HTTP:") + "/" if "://" in value else value
            monkeypatch.setenv(variable, f" {pasted} \r\n")
        monkeypatch.setenv("AWS_REGION", " US-East-1 ")
        model = get_model(f" {name.upper()} : {PROVIDERS[name][1]}\n")
        assert (model.id, await ask(model)) == (provider.name, "Hello.")


@pytest.mark.parametrize(
    ("name", "base", "expected"),
    [
        ("openai:m", None, "https://api.openai.com/v1/responses"),
        ("anthropic:m", None, "https://api.anthropic.com/v1/messages"),
        ("anthropic:m", "https://a.test/v1/", "https://a.test/v1/messages"),
        ("gateway:a/b", None, "https://ai-gateway.vercel.sh/v1/chat/completions"),
        ("gateway:m", "https://a.test/chat/completions", "https://a.test/chat/completions"),
        ("gateway:m", "http://[::1]:81/é?v=1#x", "http://[::1]:81/%C3%A9/chat/completions?v=1"),
        (
            "bedrock:arn:aws:bedrock:eu-west-1:1:p/x",
            None,
            "https://bedrock-runtime.eu-west-1.amazonaws.com/model/"
            "arn%3Aaws%3Abedrock%3Aeu-west-1%3A1%3Ap%2Fx/converse-stream",
        ),
    ],
)
def test_addresses(name, base, expected):
    assert get_model(name, base_url=base, api_key="k").url.geturl() == expected


@pytest.mark.parametrize(
    ("name", "options", "variable"),
    [
        (" ", {}, "SAYSO_MODEL"),
        ("openai:m", {"api_key": " "}, "OPENAI_API_KEY"),
        ("openai-compatible:m", {"api_key": "k"}, "OPENAI_BASE_URL"),
        ("openai-compatible:m", {"base_url": "https://a.test"}, "OPENAI_API_KEY"),
        ("anthropic:m", {}, "ANTHROPIC_API_KEY"),
        ("gateway:m", {}, "AI_GATEWAY_API_KEY"),
        ("bedrock:m", {}, "AWS_REGION"),
    ],
)
def test_an_absent_setting_is_named(name, options, variable, monkeypatch):
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    with pytest.raises(MissingSettingError, match=variable):
        get_model(name, **options)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("s3cret", {}),
        ("openai:", {}),
        ("openai:m", {"timeout": 0}),
        ("openai:m", {"api_key": "s3cret\nmore"}),
        ("openai:m", {"api_key": "s3cret…"}),
        *(
            ("openai:m", {"headers": headers})
            for headers in ({"a": "s3cret\r\nb: c"}, {"s3cret x": ""}, {"a": 1}, {"Host": "s3cret"})
        ),
        *(
            ("openai:m", {"base_url": url})
            for url in ("a.test", "ftp://a", "https://u:s3cret@a", "http://a:99999", "http://a b")
        ),
    ],
)
def test_a_bad_setting_is_refused_and_not_repeated(name, options):
    with pytest.raises(ConfigError) as caught:
        get_model(name, **{"api_key": "k", **options})
    assert type(caught.value) is ConfigError
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize("name", PROVIDERS)
@pytest.mark.parametrize("value", ["X-Team: a: b\r\nx-amz-meta:1\n", '{"X-Team": "a: b"}'])
async def test_headers_come_from_the_variable_and_then_the_argument(name, value, monkeypatch):
    with StrictProvider(name) as provider:
        for variable, each in {**provider.env, "SAYSO_MODEL_HEADERS": value}.items():
            monkeypatch.setenv(variable, each)
        await ask(get_model(provider.name))
        await ask(get_model(provider.name, headers={"x-team": " c "}))
    assert [request.headers["x-team"] for request in provider.requests] == ["a: b", "c"]


async def test_a_header_reaches_no_other_vendor(monkeypatch):
    with StrictProvider("gateway") as first, StrictProvider("anthropic") as second:
        variables = {
            "SAYSO_MODEL": f"{first.name}, {second.name}",
            "SAYSO_MODEL_HEADERS": "x-first: 1",
            "ANTHROPIC_CUSTOM_HEADERS": "x-anthropic: 1",
            "OPENAI_CUSTOM_HEADERS": "x-openai: 1",
        }
        for variable, value in (first.env | second.env | variables).items():
            monkeypatch.setenv(variable, value)
        for model in (get_model(first.name), first.model(), get_model(second.name)):
            await ask(model)
        monkeypatch.delenv("SAYSO_MODEL")
        with pytest.raises(ConfigError, match="headers="):
            get_model(first.name)
    ours = {"x-first", "x-anthropic", "x-openai"}
    sent = [ours & request.headers.keys() for request in first.requests + second.requests]
    assert sent == [{"x-first"}, set(), {"x-anthropic"}]


async def test_a_header_is_kept_out_of_errors():
    with ModelServer(fails(403, "s3cret-value is not allowed")) as server:
        model = server.model(headers={"x-key": "s3cret-value"})
        with pytest.raises(ModelError, match=r"said: \[hidden\] is not allowed"):
            await ask(model)


async def test_a_local_server_needs_no_key():
    with ModelServer() as server:
        assert await ask(server.model(api_key=None)) == "You said: Hi"
    assert "authorization" not in server.requests[0].headers


async def test_the_gateway_takes_its_key_then_the_request_token_then_the_variable(monkeypatch):
    monkeypatch.setenv("VERCEL", "1")
    with ModelServer() as server:
        model = server.model("gateway:m", api_key=None)
        with pytest.raises(MissingSettingError, match="AI_GATEWAY_API_KEY"):
            await ask(model)
        monkeypatch.setenv("VERCEL_OIDC_TOKEN", "variable")
        for token in ("first", "second", None):
            async with Invocation(oidc_token=token):
                await ask(model)
        async with Invocation(oidc_token="unused"):
            await ask(server.model("gateway:m", api_key="key"))
    sent = [request.headers["authorization"].split()[1] for request in server.requests]
    assert sent == ["first", "second", "variable", "key"]


async def test_bedrock_credentials(monkeypatch, tmp_path):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with ModelServer(Reply(list(bedrock(Step(text=["Hi"]))))) as server:
        with pytest.raises(MissingSettingError, match="AWS_ACCESS_KEY_ID"):
            await ask(server.model("bedrock:m", api_key=None))
        await ask(server.model("bedrock:m", api_key="token"))
        assert server.requests[-1].headers["authorization"] == "Bearer token"

        # This program answers only once the event loop has written a file while it runs.
        found = {"Version": 1, "AccessKeyId": "id", "SecretAccessKey": "s", "SessionToken": "t"}
        (tmp_path / "find.py").write_text(
            "import pathlib, time\nhere = pathlib.Path(__file__).parent\n(here / 'asked').touch()\n"
            f"while not (here / 'go').exists(): time.sleep(0.01)\nprint({json.dumps(found)!r})"
        )
        command = f"{sys.executable} -S {tmp_path / 'find.py'}"
        (tmp_path / "config").write_text(f"[default]\ncredential_process = {command}")
        asking = asyncio.create_task(ask(server.model("bedrock:m", api_key=None)))
        while not (tmp_path / "asked").exists() and not asking.done():
            await asyncio.sleep(0.01)
        (tmp_path / "go").touch()
        assert await asking == "Hi"
        assert server.requests[-1].headers["x-amz-security-token"] == "t"

        monkeypatch.setenv("AWS_PROFILE", "absent")
        with pytest.raises(ModelError, match="AWS_PROFILE"):
            await ask(server.model("bedrock:m", api_key=None))
