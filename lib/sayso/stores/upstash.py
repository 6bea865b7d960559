"""Vercel KV, which is Upstash Redis, through its REST protocol."""

import logging
import re
from collections.abc import Sequence
from typing import Any

import httpx

from sayso.errors import ConfigError, MissingSettingError, StoreError
from sayso.settings import text
from sayso.stores import threaded
from sayso.stores.kv import KvStore, info_field, refusal
from sayso.stores.threaded import THREAD_NAME, PerProcess, TransientError, unanswered

# httpx logs each request at INFO, which Vercel's runtime shows. A turn makes several.
logging.getLogger("httpx").addFilter(lambda record: THREAD_NAME not in str(record.threadName))


class UpstashStore(KvStore):
    def __init__(self, url: str, token: str, *, prefix: str = "sayso:") -> None:
        super().__init__(prefix)
        self._url = httpx.URL(url)
        self._token = token
        self._client = PerProcess(self._connect)
        self._is_checked = False

    @classmethod
    def from_environment(cls) -> "UpstashStore":
        """A URL is used only with the token of the same pair, which is never sent elsewhere."""
        for pair in ("KV_REST_API", "UPSTASH_REDIS_REST"):
            url, token = text(f"{pair}_URL"), text(f"{pair}_TOKEN")
            if not url:
                continue
            if not token:
                raise MissingSettingError(f"Set {pair}_TOKEN, which goes with {pair}_URL.")
            if not re.fullmatch(r"[!-~]+", token):
                raise ConfigError(f"{pair}_TOKEN isn't a token. Copy it again from the console.")
            if not re.fullmatch(r"(?i)https?://[a-z0-9_.\[\]:-]+(/\S*)?", url):
                raise ConfigError(f"{pair}_URL must be the database's REST address, https://HOST.")
            try:
                return cls(url.rstrip("/"), token)
            except httpx.InvalidURL:
                raise ConfigError(f"{pair}_URL has a bad host or port.") from None
        raise MissingSettingError(
            "The kv store needs KV_REST_API_URL and KV_REST_API_TOKEN, or UPSTASH_REDIS_REST_URL "
            "and UPSTASH_REDIS_REST_TOKEN."
        )

    def _send(self, command: Sequence[str | int]) -> Any:
        if not self._is_checked:
            self._refuse_eviction()
        reply = self._post(command)
        self._is_checked = True
        return reply

    def _refuse_eviction(self) -> None:
        """Upstash always writes to disk. Eviction is a switch in its console, which INFO shows."""
        try:
            info = str(self._post(["INFO"]))
        except TransientError:
            raise
        except StoreError:
            return  # A token may be barred from INFO. Any other fault fails the command too.
        if info_field(info, "maxmemory_policy") not in (None, "noeviction"):
            raise StoreError(
                "The KV store evicts keys, and an evicted key is a lost thread. Turn Eviction off "
                "in the database's settings, so that its maxmemory-policy is noeviction."
            )

    def _post(self, command: Sequence[str | int]) -> Any:
        try:
            response = self._client.get().post(self._url, json=command)
        except httpx.RequestError as error:
            raise unanswered("The KV store") from error
        if response.status_code == 429 or response.is_server_error:
            raise TransientError(f"The KV store is busy (HTTP {response.status_code}). Try again.")
        try:
            reply = response.json()
        except ValueError:
            reply = None
        match reply:
            case {"error": str(said)}:
                raise refusal(said) from RuntimeError(said[:200])
            case {"result": result}:
                return result
        raise StoreError(
            f"The KV store's answer (HTTP {response.status_code}) isn't Upstash's. "
            "Check its REST URL and token."
        )

    def _connect(self) -> httpx.Client:
        return httpx.Client(
            headers={"authorization": f"Bearer {self._token}"},
            timeout=httpx.Timeout(threaded.REPLY_SECONDS, connect=threaded.CONNECT_SECONDS),
            limits=httpx.Limits(max_connections=threaded.CONNECTIONS, keepalive_expiry=30),
            # Loading the trusted certificates is slow, and plain HTTP has no use for them.
            verify=self._url.scheme == "https",
        )

    def _close(self) -> None:
        if client := self._client.take():
            client.close()
