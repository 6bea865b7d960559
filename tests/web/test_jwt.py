import asyncio
import sys
import time

import jwt
import pytest
from starlette.requests import Request

import sayso as ai
from sayso.errors import ConfigError
from sayso.web.auth import jwt as sign_in
from tests.support.chat import Chat, client, make_app
from tests.support.docs import blocks
from tests.support.issuer import Issuer, private_key
from tests.support.payments import payments

KEY = "k" * 32
TENANTS = {"TENANT_CLAIM": "org_id", "ROLES_CLAIM": "groups", "ROLES": "Managers=manager"}


@pytest.fixture
def issuer():
    with Issuer() as issuer:
        yield issuer


@pytest.fixture
def start(issuer, monkeypatch):
    def start(rule=True, **settings):
        for name, value in {"ISSUER": issuer.url, "AUDIENCE": "desk", **settings}.items():
            monkeypatch.setenv(f"SAYSO_JWT_{name}", value)
        agent, model, start.paid = payments(rule)
        return make_app(agent, model, authenticate=None)

    return start


@pytest.fixture
def later(monkeypatch):
    """Move the wall clock on, as a frozen function finds it moved."""

    def later(seconds):
        before = time.time
        monkeypatch.setattr(time, "time", lambda: before() + seconds)

    return later


async def status(app, token):
    return (await client(app, token).get("/api/chat")).status_code


async def who(start, token, **settings):
    """The principal that a tool's rule is given."""
    seen = []
    app = start(lambda arguments, ctx: seen.append(ctx.principal) or True, **settings)
    await Chat(client(app, token)).say("Pay")
    return seen[0]


async def test_a_good_token_signs_in_with_one_fetch(start, issuer):
    issuer.publish("first", "ec")
    app = start()
    assert issuer.requests == []
    tokens = [issuer.token(), issuer.token("ec"), issuer.token(aud=["other", "desk"])] * 10
    assert set(await asyncio.gather(*(status(app, token) for token in tokens))) == {200}
    assert [request.path for request in issuer.requests] == ["/.well-known/jwks.json"]


BAD = {
    "expired": lambda i: i.token(exp=int(time.time()) - 60),
    "endless": lambda i: i.token(exp=None),
    "early": lambda i: i.token(nbf=int(time.time()) + 60),
    "wrong audience": lambda i: i.token(aud="other"),
    "no audience": lambda i: i.token(aud=None),
    "wrong issuer": lambda i: i.token(iss=i.url + "/other"),
    "no issuer": lambda i: i.token(iss=None),
    "no subject": lambda i: i.token(sub=None),
    "empty subject": lambda i: i.token(sub=""),
    "another's key": lambda i: i.token("second", kid="first"),
    "unknown key": lambda i: i.token("second"),
    "unsigned": lambda i: jwt.encode(i.claims(), None, "none", {"kid": "first"}),
    "symmetric": lambda i: jwt.encode(i.claims(), KEY, "HS256", {"kid": "first"}),
    "other hash": lambda i: jwt.encode(i.claims(), private_key("first"), "RS512", {"kid": "first"}),
    "other family": lambda i: i.token("ec", kid="first"),
    "unfinished sign-in": lambda i: i.token(sts="pending"),
    "odd header": lambda i: jwt.encode(
        i.claims(), None, "none", {"kid": "first", "crit": ["\ud800"]}
    ),
    "cut short": lambda i: i.token()[:-20],
    "no token": lambda i: "a.b.c",
}


@pytest.mark.parametrize("fault", BAD)
async def test_a_bad_token_is_a_401(start, issuer, fault):
    token = BAD[fault](issuer)
    response = await client(start(), token).get("/api/chat")
    assert response.status_code == 401
    assert response.json()["error"]["message"].startswith("The token is refused.")
    assert token not in response.text


async def test_a_published_symmetric_key_signs_nobody_in(start, issuer):
    shared = jwt.get_algorithm_by_name("HS256").to_jwk(KEY.encode(), as_dict=True)
    issuer.answer["keys"].append({**shared, "kid": "shared"})
    token = jwt.encode(issuer.claims(), KEY, "HS256", {"kid": "shared"})
    assert await status(start(), token) == 401


@pytest.mark.parametrize(
    ("about", "logged"),
    [
        ({}, ""),
        ({"issuer": "https://other.test"}, "other.test"),
        ({"jwks_uri": "file:///k"}, "jwks"),
    ],
)
async def test_keys_are_found_by_discovery(start, issuer, about, logged, caplog):
    about = {"issuer": f"{issuer.url}/", "jwks_uri": f"{issuer.url}/certs", **about}
    issuer.pages = {"/.well-known/openid-configuration": about, "/certs": issuer.answer}
    response = await client(start(), issuer.token()).get("/api/chat")
    assert response.status_code == (503 if logged else 200)
    assert ("SAYSO_JWT_JWKS_URL" in response.text, logged in caplog.text) == (bool(logged), True)


async def test_a_provider_with_only_a_shared_secret_is_named_in_the_log(start, issuer, caplog):
    issuer.publish()
    assert await status(start(), jwt.encode(issuer.claims(), KEY, "HS256")) == 503
    assert "not with a shared secret" in caplog.text


@pytest.mark.parametrize(
    ("claim", "setting"), [("iss", "ISSUER"), ("aud", "AUDIENCE"), ("azp", "AUTHORIZED_PARTY")]
)
async def test_a_refusal_names_the_setting(start, issuer, claim, setting):
    token = issuer.token(**{"azp": "spa", claim: "other"})
    response = await client(start(AUTHORIZED_PARTY="spa"), token).get("/api/chat")
    assert f"SAYSO_JWT_{setting}" in response.text


@pytest.mark.parametrize(
    ("claims", "roles"),
    [
        ({"is_anonymous": True}, ("guest",)),
        ({"firebase": {"sign_in_provider": "anonymous"}}, ("guest",)),
        ({"is_anonymous": False}, ("user", "staff")),
    ],
)
async def test_an_anonymous_person_is_only_a_guest(start, issuer, claims, roles):
    start(ROLES_CLAIM="role", ROLES="authenticated=staff")
    header = f"Bearer {issuer.token(role='authenticated', **claims)}".encode()
    request = Request({"type": "http", "headers": [(b"authorization", header)]})
    assert (await sign_in.JwtSignIn()(request)).roles == roles


async def test_a_cognito_pool_that_changes_its_issuer_keeps_its_people(start, issuer):
    pool = "cognito-idp.eu-west-1.amazonaws.com/eu-west-1_a1"
    settings = {"ISSUER": f"https://{pool}", "JWKS_URL": issuer.url}
    old, new = (issuer.token(iss=f"https://{form}{pool}") for form in ("", "issuer-"))
    assert await who(start, old, **settings) == await who(start, new, **settings)
    assert await status(start(**settings), issuer.token(iss=f"https://issuer-{pool}2")) == 401


async def test_rotation(start, issuer, later):
    app, old, new = start(), issuer.token(), issuer.token("second")
    assert await status(app, old) == 200
    issuer.publish("first", "second")
    later(sign_in.PAUSE_SECONDS)
    assert [await status(app, new), await status(app, old)] == [200, 200]
    issuer.publish("second")
    later(sign_in.FRESH_SECONDS)
    assert [await status(app, old), await status(app, new)] == [401, 200]
    assert len(issuer.requests) == 3


@pytest.mark.parametrize(("answer", "expected"), [(200, 401), (500, 503)])
async def test_unknown_key_ids_cause_one_fetch(start, issuer, answer, expected, monkeypatch):
    monkeypatch.setattr(sign_in, "PAUSE_SECONDS", 60)
    app, issuer.status = start(), answer
    tokens = [issuer.token("ec", kid=f"unknown{n}") for n in range(100)]
    statuses = await asyncio.gather(*(status(app, token) for token in tokens[:50]))
    statuses += [await status(app, token) for token in tokens[50:]]
    assert set(statuses) == {expected}
    assert [request.path for request in issuer.requests].count("/.well-known/jwks.json") == 1


@pytest.mark.parametrize("outage", [{"status": 502}, {"status": None}, {"answer": "a page"}])
async def test_an_outage_is_a_503_and_passes(start, issuer, later, outage):
    app = start()
    vars(issuer).update(outage)
    response = await client(app, issuer.token()).get("/api/chat")
    assert (response.status_code, response.json()["error"]["code"]) == (503, "sign_in_unavailable")
    assert "retry-after" in response.headers
    issuer.status = 200
    issuer.publish("first")
    later(sign_in.PAUSE_SECONDS)
    assert await status(app, issuer.token()) == 200


async def test_known_keys_outlast_an_outage_for_an_hour(start, issuer, later):
    app, token = start(), issuer.token()
    await status(app, token)
    issuer.status = 500
    later(sign_in.FRESH_SECONDS)
    assert await status(app, token) == 200
    later(sign_in.STALE_SECONDS)
    assert await status(app, token) == 503


async def test_a_slow_provider_holds_up_only_who_needs_it(start, issuer, later):
    issuer.publish("first")
    app, token = start(), issuer.token()
    await status(app, token)
    issuer.publish("first", "second")
    issuer.gate.clear()
    later(sign_in.FRESH_SECONDS)
    waiting = asyncio.create_task(status(app, issuer.token("second")))
    while len(issuer.requests) < 2:
        await asyncio.sleep(0.005)
    assert await status(app, token) == 200
    assert not waiting.done()
    issuer.gate.set()
    assert await waiting == 200


async def test_only_mapped_roles_count(start, issuer):
    token = issuer.token(groups=["admin", "*", "reviewer", "Shop Finance", {"odd": 1}])
    mapping = " Shop Finance = finance + reviewer,\r\nOps=admin, "
    principal = await who(start, token, ROLES_CLAIM="groups", ROLES=mapping)
    assert principal.roles == ("user", "finance", "reviewer")
    assert principal.attrs == {}


@pytest.mark.parametrize(("claim", "roles"), [("scope", 2), ("title", 1)])
async def test_only_a_scope_is_split_into_words(start, issuer, claim, roles):
    token = issuer.token(**{claim: "not finance"})
    assert len((await who(start, token, ROLES_CLAIM=claim, ROLES="finance=finance")).roles) == roles


@pytest.mark.parametrize("tenant", [None, "", " ", ["acme"], True])
async def test_a_token_without_its_tenant_is_refused(start, issuer, tenant):
    assert await status(start(**TENANTS), issuer.token(org_id=tenant)) == 401


async def test_one_tenants_manager_has_no_say_in_anothers(start, issuer):
    app = start(ai.Approval(role="manager"), **TENANTS)
    chat = await Chat(client(app, issuer.token(org_id="acme"))).say("Pay")
    path = f"/api/approvals/{chat.approval_ids[0]}"
    ours, theirs = (
        client(app, issuer.token(sub="max", org_id=tenant, groups=["Managers"]))
        for tenant in ("acme", "globex")
    )
    assert (await theirs.get("/api/approvals")).json()["approvals"] == []
    assert (await theirs.get(path)).status_code == 404
    assert (await theirs.post(path, json={"granted": True})).status_code == 404
    assert start.paid == []
    assert len((await ours.get("/api/approvals")).json()["approvals"]) == 1
    assert (await ours.post(path, json={"granted": True})).json()["outcome"] == "ok"
    assert start.paid == [900]


async def test_keys_work_beside_tokens_and_are_other_people(start, issuer, monkeypatch):
    monkeypatch.setenv("SAYSO_KEYS", f"ann:user:{KEY}")
    app = start()
    chat = await Chat(client(app, KEY)).say("Pay")
    assert (await client(app, issuer.token(sub="ann")).get(chat.path)).status_code == 404


async def test_a_trailing_slash_on_the_issuer_changes_nobody(start, issuer):
    bare = await who(start, issuer.token(iss=issuer.url + "/"))
    slashed = await who(start, issuer.token(), ISSUER=issuer.url + "/")
    assert bare.identity == slashed.identity == (None, f"jwt:{issuer.url}", "ann")


PROVIDERS = {
    "cognito": ({"aud": None, "client_id": "CLIENT_ID", "cognito:groups": ["finance"]}, None),
    "auth0": (
        {
            "aud": ["https://desk.example.com", "https://TENANT.auth0.com/userinfo"],
            "azp": "spa",
            "org_id": "org_1",
            "permissions": ["approve:refunds"],
        },
        "org_1",
    ),
    "windows.net": ({"aud": "api://API_ID", "appid": "CLIENT_ID", "roles": ["Finance"]}, None),
    "supabase": ({"aud": "authenticated", "app_metadata": {"roles": ["finance"]}}, None),
    "clerk": (
        {"aud": None, "azp": "https://app.example.com", "o": {"id": "org_1", "rol": "billing"}},
        "org_1",
    ),
}


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_the_documented_settings_fit_each_providers_tokens(start, issuer, provider):
    (block,) = [b for b in blocks("docs/sign-in.md", "dotenv") if provider in b]
    lines = [line.removeprefix("SAYSO_JWT_").split("=", 1) for line in block.splitlines()]
    settings = {"AUDIENCE": "", **dict(lines), "JWKS_URL": issuer.url}
    claims, tenant = PROVIDERS[provider]
    claims = {**claims, "iss": settings["ISSUER"]}
    principal = await who(start, issuer.token(**claims), **settings)
    assert (principal.tenant, principal.roles) == (tenant, ("user", "finance"))
    for_another_app = {name: "other" for name in ("aud", "azp", "client_id") if claims.get(name)}
    assert await status(start(**settings), issuer.token(**claims | for_another_app)) == 401


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"ISSUER": ""}, "SAYSO_JWT_ISSUER"),
        ({"AUDIENCE": " "}, "SAYSO_JWT_AUDIENCE"),
        ({"ROLES": "a=b"}, "SAYSO_JWT_ROLES_CLAIM"),
        ({"ROLES": "admin=admin", "ROLES_CLAIM": "o.rol"}, "SAYSO_JWT_TENANT_CLAIM"),
    ],
)
async def test_half_a_configuration_is_closed(start, issuer, settings, named):
    response = await client(start(**settings), issuer.token()).get("/api/chat")
    assert response.status_code == 503
    assert named in response.text


@pytest.mark.parametrize(
    "setting",
    [{"ROLES": "boss=*"}, {"ROLES": "*=admin"}, {"ROLES": "admin"}, {"JWKS_URL": "http://a.test"}],
)
def test_an_unsafe_setting_fails_at_start_up(start, setting):
    with pytest.raises(ConfigError, match=next(iter(setting))):
        start(ROLES_CLAIM="groups", **{"ROLES": "a=b", **setting})


@pytest.mark.parametrize("package", ["jwt", "cryptography"])
def test_a_missing_extra_is_named(start, monkeypatch, package):
    monkeypatch.delitem(sys.modules, "sayso.web.auth.jwt")
    monkeypatch.setitem(sys.modules, package, None)
    assert "sayso[jwt]" in start().missing[0]
