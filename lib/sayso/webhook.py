"""Notices as HTTP requests, signed as the Standard Webhooks specification says."""

import hmac
import time
from base64 import b64decode, b64encode

import httpcore
from pydantic_core import to_json

from sayso.errors import ConfigError, MissingSettingError, UnavailableError
from sayso.net.connections import NETWORK_ERRORS, pool_for
from sayso.settings import address, text
from sayso.threads.notices import Notice

MIN_SECRET_BYTES = 24

_HOW = 'Make one with `echo "whsec_$(openssl rand -base64 32)"`.'


class Webhook:
    """A value for `on_notice=`. Each argument overrides its setting.

    Several secrets, with commas or spaces between, each sign, so that one can replace another.
    """

    def __init__(self, url: str | None = None, secret: str | None = None) -> None:
        url = (url or text("SAYSO_WEBHOOK_URL") or "").strip()
        secrets = (secret or text("SAYSO_WEBHOOK_SECRET") or "").replace(",", " ").split()
        if not url:
            raise MissingSettingError("Set SAYSO_WEBHOOK_URL to where notices are to be posted.")
        if not secrets:
            raise MissingSettingError(f"Set SAYSO_WEBHOOK_SECRET, which signs notices. {_HOW}")
        address("SAYSO_WEBHOOK_URL", url.partition("?")[0])
        if not url.isascii() or " " in url:
            raise ConfigError("SAYSO_WEBHOOK_URL must have its spaces and accents escaped.")
        self._url = httpcore.URL(url)
        self._keys = [_key(each) for each in secrets]

    async def __call__(self, notice: Notice) -> None:
        """Raises unless the receiver answers 2xx. The caller limits the time, and tries again."""
        body = to_json({**dict(notice), "timestamp": notice.at})
        sent_at = str(int(time.time()))
        signed = f"{notice.id}.{sent_at}.".encode() + body
        signatures = [b64encode(hmac.digest(key, signed, "sha256")).decode() for key in self._keys]
        headers = {
            "content-type": "application/json",
            "user-agent": "sayso",
            "webhook-id": notice.id,
            "webhook-timestamp": sent_at,
            "webhook-signature": " ".join(f"v1,{signature}" for signature in signatures),
        }
        if not 200 <= (status := await self._post(headers, body)) < 300:
            raise UnavailableError(f"The webhook's receiver answered HTTP {status}.")

    async def _post(self, headers: dict[str, str], body: bytes) -> int:
        # Not httpx, which logs each URL. A receiver's URL often holds a token.
        connection = (await pool_for(self._url)).new()
        try:
            post = connection.stream("POST", self._url, headers=[*headers.items()], content=body)
            async with post as response:
                return response.status
        except NETWORK_ERRORS as error:
            cause = type(error).__name__
            raise UnavailableError(f"The webhook's receiver did not answer ({cause}).") from None
        finally:
            await connection.aclose()


def _key(secret: str) -> bytes:
    encoded = secret.removeprefix("whsec_").rstrip("=")
    try:
        key = b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if len(key) < MIN_SECRET_BYTES:
        raise ConfigError(
            f"SAYSO_WEBHOOK_SECRET is whsec_ and then {MIN_SECRET_BYTES} or more random bytes in "
            f"base64. {_HOW}"
        )
    return key
