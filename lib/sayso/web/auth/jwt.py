"""Sign-in with an identity provider's tokens, from the SAYSO_JWT_* settings alone."""

import asyncio
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from starlette.requests import Request

from sayso.data import well_formed
from sayso.errors import (
    ConfigError,
    MissingSettingError,
    UnauthenticatedError,
    UnavailableError,
    logger,
)
from sayso.principal import EVERY_ROLE, Principal
from sayso.settings import address, text
from sayso.tools import call_off_loop
from sayso.web.auth.sign_in import bearer

try:
    import cryptography  # noqa: F401 - without it, PyJWT can read no public key
    import jwt
except ImportError:
    raise MissingSettingError("SAYSO_JWT_* needs the extra sayso[jwt]. Install it.") from None

#: A key that the provider has withdrawn is trusted for this long at most, while it answers.
FRESH_SECONDS = 300
#: And for this long while it doesn't.
STALE_SECONDS = 3600
#: The least time between two fetches, whatever key ids callers make up.
PAUSE_SECONDS = 5.0
FETCH_SECONDS = 5.0
#: How far the provider's clock may be from ours.
LEEWAY_SECONDS = 5

#: Claims for roles within an organisation. Anyone can create one and be its admin.
_ORGANISATION_ROLES = ("o.rol", "org_role")
#: Where a token names its client: the standard claim, Cognito's, and that of Entra's version 1.
_PARTY_CLAIMS = ("azp", "client_id", "appid")


class JwtSignIn:
    """An `authenticate` function."""

    def __init__(self) -> None:
        issuer = text("SAYSO_JWT_ISSUER")
        self._audiences = _listed("SAYSO_JWT_AUDIENCE")
        self._parties = [party.rstrip("/") for party in _listed("SAYSO_JWT_AUTHORIZED_PARTY")]
        self._tenant_claim = text("SAYSO_JWT_TENANT_CLAIM")
        self._roles_claim = text("SAYSO_JWT_ROLES_CLAIM")
        self._roles = _role_mapping()
        if issuer is None:
            raise MissingSettingError("Set SAYSO_JWT_ISSUER to the `iss` claim of your tokens.")
        if not (self._audiences or self._parties):
            raise MissingSettingError(
                "Set SAYSO_JWT_AUDIENCE or SAYSO_JWT_AUTHORIZED_PARTY, or tokens that were issued "
                "for another app would be let in."
            )
        if bool(self._roles) != bool(self._roles_claim):
            raise MissingSettingError("Set SAYSO_JWT_ROLES_CLAIM and SAYSO_JWT_ROLES together.")
        if self._roles_claim in _ORGANISATION_ROLES and not self._tenant_claim:
            raise MissingSettingError(
                "Set SAYSO_JWT_TENANT_CLAIM, or a role in one organisation would hold in all."
            )
        self._issuer = issuer.rstrip("/")
        self.keys = PublishedKeys(self._issuer, text("SAYSO_JWT_JWKS_URL"))

    async def __call__(self, request: Request) -> Principal | None:
        token = bearer(request)
        if token.count(".") != 2:
            return None
        try:
            key = await self.keys.find(jwt.get_unverified_header(token).get("kid"))
            claims = jwt.decode(
                token,
                key.key,
                # The algorithm comes from the published key, never from the token.
                algorithms=[key.algorithm_name],
                issuer=_spellings(self._issuer),
                audience=self._audiences or None,
                leeway=LEEWAY_SECONDS,
                options={"require": ["exp", "sub"]},
            )
        except jwt.InvalidIssuerError:
            raise _refused("Its `iss` is not SAYSO_JWT_ISSUER") from None
        except jwt.InvalidAudienceError:
            raise _refused("Its `aud` is not in SAYSO_JWT_AUDIENCE") from None
        except jwt.PyJWTError as error:
            raise _refused(well_formed(str(error)[:200])) from None
        return self._principal(claims)

    def _principal(self, claims: Mapping[str, Any]) -> Principal:
        party = next((claims[name] for name in _PARTY_CLAIMS if name in claims), None)
        if self._parties and str(party).rstrip("/") not in self._parties:
            raise _refused("Its client is not in SAYSO_JWT_AUTHORIZED_PARTY")
        if not claims["sub"]:
            raise _refused("Its `sub` is empty")
        if claims.get("sts") == "pending":
            # Clerk issues these while a step such as setting up a second factor is still to do.
            raise _refused("Its sign-in is not finished")
        mapped = [ours for name in self._names(claims) for ours in self._roles[name]]
        roles = ["guest"] if _is_anonymous(claims) else list(dict.fromkeys(["user", *mapped]))
        return Principal(claims["sub"], roles, self._tenant(claims), source=f"jwt:{self._issuer}")

    def _tenant(self, claims: Mapping[str, Any]) -> str | None:
        if self._tenant_claim is None:
            return None
        tenant = _claim(claims, self._tenant_claim)
        if type(tenant) not in (str, int) or not str(tenant).strip():
            raise _refused(f"It names no tenant in the claim {self._tenant_claim!r}")
        return str(tenant)

    def _names(self, claims: Mapping[str, Any]) -> list[str]:
        """The provider's own roles in the token, of those that are mapped."""
        held = _claim(claims, self._roles_claim) if self._roles_claim else []
        if isinstance(held, str):
            held = held.split() if self._roles_claim in ("scope", "scp") else [held]
        return [name for name in self._roles if isinstance(held, list) and name in held]


class PublishedKeys:
    """A JWKS, fetched when it is old or lacks a key, by one request at a time."""

    def __init__(self, issuer: str, url: str | None) -> None:
        _check_https("SAYSO_JWT_JWKS_URL" if url else "SAYSO_JWT_ISSUER", url or issuer)
        self._issuer = issuer
        self._url = url
        self._keys: dict[str | None, jwt.PyJWK] = {}
        #: By the wall clock, which runs while a function is frozen.
        self._fetched_at = self._tried_at = -math.inf
        self._fetching = asyncio.Lock()

    async def find(self, id: str | None) -> jwt.PyJWK:
        patience = STALE_SECONDS if self._fetching.locked() else FRESH_SECONDS
        if key := self._known(id, patience):
            return key
        async with self._fetching:
            if time.time() - self._tried_at >= PAUSE_SECONDS:
                await self._fetch()
        if key := self._known(id, STALE_SECONDS):
            return key
        if self._fetched_at < self._tried_at:
            # The token may be good, and a 401 would sign its holder out.
            raise UnavailableError(
                "The sign-in provider's keys could not be fetched. Try again. If this lasts, check "
                "SAYSO_JWT_ISSUER, or set SAYSO_JWT_JWKS_URL.",
                code="sign_in_unavailable",
            )
        raise _refused("Its key is not among the public keys of SAYSO_JWT_ISSUER")

    async def download(self) -> dict[str | None, jwt.PyJWK]:
        """The keys by id, or an UnavailableError whose reason is for the deployer."""
        try:
            async with asyncio.timeout(FETCH_SECONDS):
                listed = await call_off_loop(self._request_keys)
            published = jwt.PyJWKSet(listed).keys if listed else []
        except Exception as error:
            setting = "SAYSO_JWT_JWKS_URL" if self._url else "SAYSO_JWT_ISSUER"
            raise UnavailableError(f"No keys were found by {setting}: {error!r}") from None
        # With a symmetric key that is published, anyone could sign.
        keys = {
            key.key_id: key
            for key in published
            if key.key_type != "oct" and key.public_key_use in (None, "sig")
        }
        if not keys:
            raise UnavailableError(
                "The sign-in provider publishes no public key. Have it sign tokens with one, such "
                "as RS256 or ES256, and not with a shared secret."
            )
        return keys

    def _request_keys(self) -> Any:
        if self._url:
            return _get(self._url)["keys"]
        # Most providers keep them here, which saves a cold instance the request for discovery.
        with suppress(jwt.PyJWTError, ValueError, KeyError, TypeError):
            return _get(f"{self._issuer}/.well-known/jwks.json")["keys"]
        about = _get(f"{self._issuer}/.well-known/openid-configuration")
        if about["issuer"] not in _spellings(self._issuer):
            raise ConfigError(f"The provider calls itself {about['issuer']}")
        _check_https("The provider's jwks_uri", about["jwks_uri"])
        return _get(about["jwks_uri"])["keys"]

    def _known(self, id: str | None, seconds: float) -> jwt.PyJWK | None:
        return self._keys.get(id) if time.time() - self._fetched_at < seconds else None

    async def _fetch(self) -> None:
        try:
            self._keys = await self.download()
        except UnavailableError as error:
            logger.error("%s", error.message)
            return
        finally:
            self._tried_at = time.time()
        self._fetched_at = self._tried_at


def _get(url: str) -> Any:
    # Some providers' firewalls turn away urllib's own user agent.
    headers = {"user-agent": "sayso"}
    client = jwt.PyJWKClient(url, cache_jwk_set=False, headers=headers, timeout=FETCH_SECONDS)
    return client.fetch_data()


def _check_https(name: str, url: str) -> None:
    parts = urlsplit(address(name, url.partition("?")[0]))
    if parts.scheme != "https" and parts.hostname not in ("localhost", "127.0.0.1", "::1"):
        raise ConfigError(f"{name} must be https, since whoever can change the keys can sign in.")


def _spellings(issuer: str) -> list[str]:
    """Every `iss` that means this issuer."""
    names = [issuer]
    if pool := re.fullmatch(
        r"https://(?:issuer-)?(cognito-idp\.[\w-]+\.amazonaws\.com/.+)", issuer
    ):
        # A Cognito pool can be switched from the first form to the second.
        names = [f"https://{pool[1]}", f"https://issuer-{pool[1]}"]
    elif issuer == "https://accounts.google.com":
        names.append("accounts.google.com")
    return [*names, *(f"{name}/" for name in names)]


def _is_anonymous(claims: Mapping[str, Any]) -> bool:
    """Supabase and Firebase can give a token to anyone who asks for one."""
    provider = _claim(claims, "firebase.sign_in_provider")
    return bool(claims.get("is_anonymous")) or provider == "anonymous"


def _role_mapping() -> dict[str, list[str]]:
    mapping: dict[str, list[str]] = {}
    for entry in _listed("SAYSO_JWT_ROLES"):
        theirs, _, ours = entry.rpartition("=")
        roles = [role.strip() for role in ours.split("+")]
        if not (theirs.strip() and all(roles)) or EVERY_ROLE in entry:
            raise ConfigError(
                f"SAYSO_JWT_ROLES has {entry!r}. Each entry is THEIRS=OURS, with our roles joined "
                "by +, and no `*`."
            )
        mapping.setdefault(theirs.strip(), []).extend(roles)
    return mapping


def _listed(name: str) -> list[str]:
    return [each.strip() for each in re.split(r"[,\r\n]", text(name) or "") if each.strip()]


def _claim(claims: Mapping[str, Any], name: str) -> Any:
    """A claim by its whole name, which may be a URL, or else by a path such as `o.id`."""
    if name in claims:
        return claims[name]
    found: Any = claims
    for step in name.split("."):
        found = found.get(step) if isinstance(found, dict) else None
    return found


def _refused(why: str) -> UnauthenticatedError:
    return UnauthenticatedError(f"The token is refused. {why.rstrip('.')}. Sign in again.")
