import os
import subprocess
import sys
import traceback

import pytest

from sayso.errors import ConfigError, MissingSettingError
from sayso.stores import open_store
from tests.stores.journals import grow
from tests.support.stores import KINDS

SECRET = "hunter2"


@pytest.mark.parametrize("kind", KINDS)
async def test_spaces_case_and_a_trailing_slash_name_the_same_store(backend, store):
    head = await grow(store, "a", b"one")
    scheme, separator, rest = backend.url.partition("://")
    typed = open_store(f"  {scheme.upper()}{separator}{rest}/ \r\n")
    assert (await typed.read("a")).head == head
    await typed.aclose()


@pytest.mark.parametrize("kind", KINDS)
def test_opening_does_no_io_and_loads_no_other_client(kind, backend):
    script = """
import os, sys
from sayso.stores import open_store
before = set(sys.modules)
open_store(os.environ["SAYSO_STORE"])
clients = {"sqlite3", "botocore", "httpx", "redis", "psycopg", "psycopg_pool"}
print(*clients & set(sys.modules) - before)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    clients = {"sqlite": "sqlite3", "kv": "httpx", "redis": "redis", "postgres": "psycopg"}
    assert set(loaded) <= {clients.get(kind)}
    assert backend.traffic.requests == 0
    assert not os.path.exists(backend.url.removeprefix("sqlite:///"))


def test_sqlite_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert open_store("sqlite:///Data/my.db").path == tmp_path / "Data/my.db"
    assert open_store(f"sqlite:///{tmp_path}/my.db").path == tmp_path / "my.db"
    assert open_store("sqlite:///~/my.db").path == tmp_path / "home/my.db"


@pytest.mark.parametrize(
    ("url", "named"),
    [
        (f"mysql://me:{SECRET}@127.0.0.1/db", "mysql://"),
        ("postgres://", "HOST"),
        (f"postgres://me:{SECRET}", "HOST"),
        (f"postgres://me:x@{SECRET}@127.0.0.1/db", "Percent-encode"),
        (f"postgres://me:123/{SECRET}@127.0.0.1/db", "Percent-encode"),
        (f"postgres://me:{SECRET}%zz@127.0.0.1/db", "Percent-encode"),
        (f"postgres://me:{SECRET}%ff@127.0.0.1/db", "Percent-encode"),
        (f"postgres://me:{SECRET}@127.0.0.1/db?colour=red", "libpq's options"),
        (SECRET, "names no store"),
        (f"me:{SECRET}@127.0.0.1", "names no store"),
        (f"kv://{SECRET}", "or kv"),
        ("sqlite://", "SQLite file"),
        ("sqlite://data.db", "SQLite file"),
        ("sqlite:///:memory:", "SQLite file"),
        ("sqlite:///~no-such-person/data.db", "home folder"),
        ("dynamodb://", "TABLE"),
        (f"dynamodb://me:{SECRET}@table", "TABLE"),
        ("redis://", "HOST"),
        (f"redis://me:{SECRET}", "HOST"),
        (f"redis://me:{SECRET}/x@127.0.0.1", "Percent-encode"),
        (f"redis://me:123#{SECRET}@127.0.0.1", "Percent-encode"),
        (f"redis://me:123?{SECRET}@127.0.0.1", "Percent-encode"),
        (f"redis://:{SECRET}@127.0.0.1/first", "NUMBER"),
        (f"rediss://:{SECRET}@127.0.0.1?colour=red", "rediss://"),
    ],
)
def test_a_bad_value_is_named_without_its_password(url, named):
    with pytest.raises(ConfigError, match="SAYSO_STORE") as caught:
        open_store(url)
    assert caught.value.code == "bad_configuration"
    assert named in caught.value.message
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_an_empty_value_and_an_absent_extra_are_missing_settings(monkeypatch):
    with pytest.raises(MissingSettingError, match="Set SAYSO_STORE"):
        open_store(" ")
    for extra, client in [("redis", "redis"), ("postgres", "psycopg")]:
        monkeypatch.setitem(sys.modules, client, None)
        monkeypatch.delitem(sys.modules, f"sayso.stores.{extra}", raising=False)
        with pytest.raises(MissingSettingError, match=f"`{extra}` extra"):
            open_store(f"{extra}://127.0.0.1")


@pytest.mark.parametrize("kind", ["kv"])
async def test_kv_takes_upstashs_own_variables(backend, store, monkeypatch):
    head = await grow(store, "a", b"one")
    monkeypatch.setenv("UPSTASH_REDIS_REST_URL", f" {backend.env['KV_REST_API_URL']}/ ")
    monkeypatch.setenv("UPSTASH_REDIS_REST_TOKEN", f"{backend.env['KV_REST_API_TOKEN']}\n")
    monkeypatch.setenv("KV_REST_API_URL", "")
    monkeypatch.setenv("KV_REST_API_TOKEN", "another database's")
    assert (await open_store("kv").read("a")).head == head


@pytest.mark.parametrize(
    ("url", "token", "error", "named"),
    [
        ("", "", MissingSettingError, "KV_REST_API_URL and KV_REST_API_TOKEN"),
        ("https://127.0.0.1", " ", MissingSettingError, "Set KV_REST_API_TOKEN"),
        (f"rediss://:{SECRET}@127.0.0.1", "token", ConfigError, "KV_REST_API_URL"),
        (f"https://127.0.0.1:{SECRET}", "token", ConfigError, "KV_REST_API_URL"),
        ("https://127.0.0.1", f"{SECRET}\nmore", ConfigError, "KV_REST_API_TOKEN"),
    ],
)
def test_kv_names_the_variable_at_fault(monkeypatch, url, token, error, named):
    monkeypatch.setenv("KV_REST_API_URL", url)
    monkeypatch.setenv("KV_REST_API_TOKEN", token)
    with pytest.raises(error, match=named) as caught:
        open_store("kv")
    assert SECRET not in "".join(traceback.format_exception(caught.value))
