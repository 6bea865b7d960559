"""The contract that Sayso ships, on each of its own stores."""

import json
import subprocess
import sys

import pytest
from psycopg import AsyncClientCursor, ClientCursor
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool, ConnectionPool

from sayso.stores.base import EMPTY, Tail
from sayso.stores.dynamodb import IAM_ACTIONS
from sayso.stores.postgres import PostgresStore
from sayso.testing import StoreContract
from tests.stores.journals import grow, noise
from tests.support.docs import blocks
from tests.support.stores import KINDS


def iam_actions(requests):
    actions = set()
    for request in requests:
        if request.operation == "TransactWriteItems":
            steps = json.loads(request.body)["TransactItems"]
            actions |= {f"dynamodb:{kind}Item" for step in steps for kind in step}
        else:
            actions.add(f"dynamodb:{request.operation}")
    return actions


@pytest.mark.parametrize("kind", ["memory", *KINDS])
class TestEveryStore(StoreContract):
    @pytest.fixture(autouse=True)
    def needs_no_other_permission(self, kind, backend):
        yield
        if kind == "dynamodb":
            assert iam_actions(backend.traffic.log) <= IAM_ACTIONS

    async def test_a_big_journals_life_uses_every_permission(self, kind, backend, store):
        head = await grow(store, "a", noise(2_000_000), noise(2_000_000, 1))
        await store.erase("a", head)
        assert await store.read("a") == Tail(head, [(2, noise(2_000_000, 1))])
        assert await store.remove("a", head)
        assert await store.read("a") == Tail(EMPTY, [])
        if kind == "dynamodb":
            assert iam_actions(backend.traffic.log) == IAM_ACTIONS


@pytest.mark.parametrize("kind", ["postgres"])
class TestPostgresOnAnAppsPool(StoreContract):
    """With no pooler, and with settings that the app chose for itself."""

    @pytest.fixture(params=["sync", "async"])
    async def store(self, request, backend):
        own = {"row_factory": dict_row, "options": "-c default_transaction_isolation=serializable"}
        if request.param == "sync":
            kwargs = {**own, "cursor_factory": ClientCursor}
            with ConnectionPool(backend.postgres_url, kwargs=kwargs, min_size=2) as pool:
                yield PostgresStore(pool)
        else:
            kwargs = {**own, "cursor_factory": AsyncClientCursor}
            async with AsyncConnectionPool(backend.postgres_url, kwargs=kwargs, min_size=2) as pool:
                yield PostgresStore(pool)


def test_someone_elses_store_passes_or_is_shown_its_fault(tmp_path):
    (example,) = (code for code in blocks("docs/stores.md", "python") if "StoreContract" in code)
    careless = """
class Careless(MemoryStore):
    async def entries(self, list_name, after="", limit=100):
        return (await super().entries(list_name, after, limit))[::-1]

class TestCareless(StoreContract):
    @pytest.fixture
    def store(self):
        return Careless()
"""
    (tmp_path / "test_mine.py").write_text(f"{example}\nimport pytest\n{careless}")
    command = [sys.executable, "-m", "pytest", "-k", "byte_order"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "1 failed, 1 passed" in said
    assert "At index 0 diff" in said
