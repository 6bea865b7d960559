"""Where callbacks go when no setting says. test_own_project.py finds it in the built bundles."""

import sys
from types import SimpleNamespace

import pytest
from starlette.applications import Starlette
from starlette.middleware.gzip import GZipMiddleware
from starlette.routing import Mount

import sayso as ai
from sayso.platforms import address
from tests.support.chat import Chat, client
from tests.support.desk import Desk
from tests.support.loopback import Service
from tests.support.stores import fresh_store

PRODUCTION = {
    "VERCEL": "1",
    "VERCEL_ENV": "production",
    "VERCEL_PROJECT_PRODUCTION_URL": "a.example",
}


def mounted(app, path="/shop"):
    inner = Starlette(routes=[Mount("/other", Starlette()), Mount("/desk", GZipMiddleware(app))])
    return GZipMiddleware(Starlette(routes=[Mount(path, inner)]))


@pytest.fixture
def address_given(monkeypatch, tmp_path):
    """What a job is told, or None if it was not started."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pyproject.toml").write_text('[tool.vercel]\nentrypoint = "served:site"')
    address._on_lambda.cache_clear()

    async def address_given(env, serve):
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        desk, given = Desk(), []

        @desk.tool()
        async def render(ctx: ai.ToolContext):
            given.append(ctx.callback.url.partition("/api/callbacks/")[0])

        with fresh_store("kv") as store:
            app = desk.start(store=store.url)
            monkeypatch.setitem(sys.modules, "served", SimpleNamespace(site=serve(app)))
            http = client(app)
            http.headers.update({"host": "b.example", "x-forwarded-host": "b.example"})
            chat = await Chat(http).say("render()")
        assert given or "SAYSO_PUBLIC_URL" in chat.calls[0]["errorText"]
        return given[0] if given else None

    return address_given


@pytest.mark.parametrize(
    ("env", "serve", "expected"),
    [
        (PRODUCTION, mounted, "https://a.example/shop/desk"),
        (PRODUCTION | {"SAYSO_PUBLIC_URL": "https://c.example/"}, mounted, "https://c.example"),
        (PRODUCTION | {"VERCEL_ENV": "preview", "VERCEL_URL": "d.example"}, mounted, None),
        (PRODUCTION, lambda app: mounted(app, "/{tenant}"), None),
        (PRODUCTION, lambda app: lambda *call: app(*call), None),
        ({}, mounted, None),
    ],
)
async def test_it_is_given_only_when_it_is_certain(address_given, env, serve, expected):
    assert await address_given(env, serve) == expected


@pytest.mark.parametrize(
    ("status", "sign_in", "expected"),
    [(200, "NONE", "https://e.example/shop/desk"), (200, "AWS_IAM", None), (403, "NONE", None)],
)
async def test_lambda_is_asked_for_a_url_that_is_open(address_given, status, sign_in, expected):
    with Service({"FunctionUrl": "https://e.example/", "AuthType": sign_in}) as aws:
        aws.status = status
        env = {
            "AWS_LAMBDA_FUNCTION_NAME": "desk",
            "_HANDLER": "served.site",
            "AWS_ENDPOINT_URL": aws.url,
        }
        assert await address_given(env, mounted) == expected
