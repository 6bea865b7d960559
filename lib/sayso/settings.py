"""The environment's settings. Empty means unset, and a bad value fails at start-up, by name."""

import math
import os
from typing import NamedTuple
from urllib.parse import urlsplit

from sayso.errors import ConfigError, MissingSettingError

#: How long a Vercel function runs unless vercel.json says otherwise.
VERCEL_SECONDS = 300

_development = False


def enter_development() -> None:
    """For `sayso dev` alone. It is a call, so that no deployment's variables can turn it on."""
    global _development
    _development = True


def text(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def aws_region() -> str | None:
    return (text("AWS_REGION") or text("AWS_DEFAULT_REGION") or "").lower() or None


def number(name: str, least: float = 0) -> float | None:
    if (given := text(name)) is None:
        return None
    try:
        value = float(given)
    except ValueError:
        value = math.nan
    if not (math.isfinite(value) and value > 0 and value >= least):
        raise ConfigError(f"{name} must be a number {f'from {least} up' if least else 'above 0'}.")
    return value


def address(name: str, given: str) -> str:
    """An http or https URL, without its trailing slash."""
    try:
        url = urlsplit(given.strip())
        is_usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        is_usable = False
    if not is_usable or url.query or url.fragment or url.username:
        raise ConfigError(f"{name} must be an address such as https://app.example.com.")
    host = url.netloc.lower().removesuffix(":443" if url.scheme == "https" else ":80")
    return f"{url.scheme}://{host}{url.path.rstrip('/')}"


class Settings(NamedTuple):
    development: bool
    #: "Vercel", "Lambda" or None.
    platform: str | None
    lease_seconds: float
    time_budget: float | None
    retention_days: float | None
    turns_per_minute: int
    tokens_per_day: int | None
    guest_tokens_per_day: int | None
    public_url: str
    cors_origins: tuple[str, ...]
    cron_secret: str | None
    wake_role: str | None

    @classmethod
    def read(cls) -> "Settings":
        platform = None
        if not _development:
            on_lambda = text("AWS_LAMBDA_FUNCTION_NAME")
            platform = "Vercel" if text("VERCEL") else "Lambda" if on_lambda else None
        public_url = text("SAYSO_PUBLIC_URL")
        return cls(
            development=_development,
            platform=platform,
            lease_seconds=number("SAYSO_LEASE_SECONDS") or 30,
            time_budget=number("SAYSO_TIME_BUDGET_SECONDS")
            or (VERCEL_SECONDS if platform == "Vercel" else None),
            retention_days=number("SAYSO_RETENTION_DAYS"),
            turns_per_minute=int(number("SAYSO_TURNS_PER_MINUTE", least=1) or 300),
            tokens_per_day=_whole(number("SAYSO_TOKENS_PER_DAY", least=1)),
            guest_tokens_per_day=_whole(number("SAYSO_GUEST_TOKENS_PER_DAY", least=1)),
            public_url=address("SAYSO_PUBLIC_URL", public_url) if public_url else "",
            cors_origins=_origins(text("SAYSO_CORS_ORIGIN") or ""),
            cron_secret=text("CRON_SECRET"),
            wake_role=text("SAYSO_WAKE_ROLE"),
        )

    def app_name(self, given: str | None) -> str:
        """A Vercel preview keeps apart from production, unless SAYSO_NAME alone names the app."""
        if given is None and (named := text("SAYSO_NAME")):
            return named
        name = given or "sayso"
        if self.platform == "Vercel" and text("VERCEL_ENV") not in (None, "production"):
            return f"{name}/{text('VERCEL_ENV')}/{text('VERCEL_GIT_COMMIT_REF') or ''}"
        return name

    def model_name(self) -> str:
        return text("SAYSO_MODEL") or ("demo" if self.development else "")

    def store_url(self) -> str:
        if url := text("SAYSO_STORE"):
            return url
        if text("KV_REST_API_URL") or text("UPSTASH_REDIS_REST_URL"):
            return "kv"
        if self.platform:
            raise self.no_lasting_store()
        return "sqlite:///.sayso/threads.db"

    def no_lasting_store(self) -> MissingSettingError:
        return MissingSettingError(
            f"On {self.platform}, SQLite would lose its data. Set SAYSO_STORE to dynamodb://TABLE, "
            "postgresql://HOST/DB or redis://HOST, or connect a KV store, which sets "
            "KV_REST_API_URL."
        )


def _whole(value: float | None) -> int | None:
    return None if value is None else int(value)


def _origins(given: str) -> tuple[str, ...]:
    origins = [address("SAYSO_CORS_ORIGIN", each) for each in given.split(",") if each.strip()]
    if any(urlsplit(origin).path or "*" in origin for origin in origins):
        raise ConfigError("SAYSO_CORS_ORIGIN names whole origins, with no path and no `*`.")
    return tuple(origins)
