"""A Redis that may lose a write is refused before it is given one."""

from contextlib import ExitStack

import pytest
import redis

from sayso.errors import ConfigError, StoreError
from sayso.stores import open_store
from tests.stores.journals import grow
from tests.stores.workload import Instance
from tests.support.stores import DURABLE_REDIS, PASSWORD, start_redis

NO_CONFIG = ("--rename-command", "CONFIG", "")
NO_INFO = ("--rename-command", "INFO", "")
EVICTING = ("--maxmemory-policy", "allkeys-lru")


@pytest.fixture
def start():
    with ExitStack() as stack:

        def start(*settings):
            url = f"redis://:{PASSWORD}@127.0.0.1:{start_redis(stack, *settings)}"
            return url, stack.enter_context(redis.Redis.from_url(url, protocol=2))

        yield start


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ((), "Set `appendonly yes`, `appendfsync always` on"),
        (("--appendonly", "yes"), "Set `appendfsync always` on"),
        ((*DURABLE_REDIS, "--no-appendfsync-on-rewrite", "yes"), "Set `no-appendfsync-on-rew"),
        ((*DURABLE_REDIS, *EVICTING), "Set `maxmemory-policy noeviction` on"),
        ((*NO_CONFIG, *EVICTING), "Set `appendonly yes`, `maxmemory-policy noeviction` on"),
        ((*NO_CONFIG, *DURABLE_REDIS), "twice. It doesn't show whether it has `appendfsync always"),
        ((*NO_CONFIG, *NO_INFO), "twice. It doesn't show whether it has `appendonly yes`"),
    ],
)
async def test_the_settings_are_named_and_nothing_is_written(start, settings, named):
    url, server = start(*settings)
    instance = Instance(open_store(url))
    health = (await instance.http.get("/api/health")).json()
    assert not health["ok"]
    assert named in health["missing"][0]
    for _ in range(2):
        with pytest.raises(StoreError, match=r"\?durable=true"):
            await grow(instance.store, "a", b"one")
    assert server.dbsize() == 0

    for option in ("durable=true", "socket_timeout=9&Durable=TRUE"):
        await grow(open_store(f"{url}/0?{option}"), option[0], b"one")
    with pytest.raises(StoreError):
        await open_store(f"{url}?durable=false").read("a")


async def test_each_connection_checks_once(start):
    url, server = start("--appendonly", "yes")
    store = open_store(url)
    with pytest.raises(StoreError, match="appendfsync"):
        await store.read("a")
    server.config_set("appendfsync", "always")
    head = await grow(store, "a", b"one")

    server.config_resetstat()
    head = await grow(store, "a", b"two", after=head)
    assert not {"cmdstat_config|get", "cmdstat_info"} & set(server.info("commandstats"))

    server.config_set("appendfsync", "no")
    server.client_kill_filter(_type="normal")
    with pytest.raises(StoreError, match="appendfsync"):
        await grow(store, "a", b"three", after=head)


def test_durable_is_true_or_false():
    with pytest.raises(ConfigError, match="true or false"):
        open_store("redis://127.0.0.1?durable=perhaps")


@pytest.mark.parametrize("kind", ["kv"])
async def test_kv_is_refused_while_it_evicts_and_is_then_not_asked_again(backend, store):
    with redis.Redis.from_url(backend.redis_url, protocol=2) as server:
        server.config_set("maxmemory-policy", "allkeys-lru")
        try:
            for call in (store.read("health"), grow(store, "a", b"one")):
                with pytest.raises(StoreError, match="Turn Eviction off"):
                    await call
        finally:
            server.config_set("maxmemory-policy", "noeviction")
        head = await grow(store, "a", b"one")
        server.config_resetstat()
        await grow(store, "a", b"two", after=head)
        assert "cmdstat_info" not in server.info("commandstats")
