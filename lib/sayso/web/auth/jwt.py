"""Sign-in with an identity provider's tokens, from the SAYSO_JWT_* settings alone."""

import asyncio
import math
import re
import time
from collections.abc import Mapping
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

#: Roles within an organisation, which anyone who creates one can give themselves.
_ORGANISATION_ROLES = ("o.rol", "org_role")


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
        self._keys = PublishedKeys(_keys_url(self._issuer))

    async def __call__(self, request: Request) -> Principal | None:
        token = bearer(request)
        if token.count(".") != 2:
            return None
        try:
            key = await self._keys.find(jwt.get_unverified_header(token).get("kid"))
            claims = jwt.decode(
                token,
                key.key,
                # The published key says how it signs. The token has no say in that.
                algorithms=[key.algorithm_name],
                issuer=[self._issuer, f"{self._issuer}/"],
                audience=self._audiences or None,
                leeway=LEEWAY_SECONDS,
                options={"require": ["exp", "sub"]},
            )
        except jwt.PyJWTError as error:
            raise _refused(well_formed(str(error)[:200])) from None
        return self._principal(claims)

    def _principal(self, claims: Mapping[str, Any]) -> Principal:
        party = claims.get("azp", claims.get("client_id"))
        if self._parties and str(party).rstrip("/") not in self._parties:
            raise _refused("It was issued to another party")
        if not claims["sub"]:
            raise _refused("It names nobody")
        if claims.get("sts") == "pending":
            # Clerk issues these while a step such as setting up a second factor is still to do.
            raise _refused("Its sign-in is not finished")
        mapped = [ours for name in self._names(claims) for ours in self._roles[name]]
        roles = list(dict.fromkeys(["user", *mapped]))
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

    def __init__(self, url: str) -> None:
        # Some providers' firewalls turn away urllib's own user agent.
        self._client = jwt.PyJWKClient(
            url, cache_jwk_set=False, headers={"user-agent": "sayso"}, timeout=FETCH_SECONDS
        )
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
                "The sign-in provider's keys could not be fetched. Try again.",
                code="sign_in_unavailable",
            )
        raise _refused("The provider does not publish its key")

    def _known(self, id: str | None, seconds: float) -> jwt.PyJWK | None:
        return self._keys.get(id) if time.time() - self._fetched_at < seconds else None

    async def _fetch(self) -> None:
        try:
            async with asyncio.timeout(FETCH_SECONDS):
                published = await call_off_loop(self._client.get_jwk_set)
        except Exception as error:
            logger.error("The keys at %s could not be fetched: %r", self._client.uri, error)
            return
        finally:
            self._tried_at = time.time()
        self._fetched_at = self._tried_at
        # With a symmetric key that is published, anyone could sign.
        self._keys = {
            key.key_id: key
            for key in published.keys
            if key.key_type != "oct" and key.public_key_use in (None, "sig")
        }


def _keys_url(issuer: str) -> str:
    given = text("SAYSO_JWT_JWKS_URL")
    name = "SAYSO_JWT_JWKS_URL" if given else "SAYSO_JWT_ISSUER"
    url = given or f"{issuer}/.well-known/jwks.json"
    parts = urlsplit(address(name, url.partition("?")[0]))
    if parts.scheme != "https" and parts.hostname not in ("localhost", "127.0.0.1", "::1"):
        raise ConfigError(f"{name} must be https, since whoever can change the keys can sign in.")
    return url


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
