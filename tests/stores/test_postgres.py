import asyncio
import subprocess
import sys
from contextlib import ExitStack, aclosing

import psycopg
import pytest
from psycopg_pool import AsyncConnectionPool, ConnectionPool

import sayso as ai
from sayso.errors import ConfigError, StoreError
from sayso.stores import open_store, postgres_connections
from sayso.stores.base import EMPTY, Tail
from sayso.stores.postgres import PostgresStore, create_tables
from sayso.stores.postgres_connections import OwnConnections
from sayso.testing import ScriptedModel, call
from tests.stores.journals import entry, grow
from tests.stores.workload import ADA, Instance
from tests.support.postgres import Postgres, shared_postgres
from tests.support.stores import PASSWORD


@pytest.fixture
def kind():
    return "postgres"


@pytest.fixture
def server():
    return shared_postgres(PASSWORD)[0]


@pytest.fixture
def database(server):
    with server.empty_database() as name:
        yield name


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def own_server(stack):
    """One that a test may crash, with its database's name."""
    server = Postgres(stack, PASSWORD)
    return server, server.new_database()


@pytest.fixture
def hasty(monkeypatch, impatient):
    monkeypatch.setattr(postgres_connections, "REPLY_SECONDS", 0.2)


async def assert_refused(url_or_store, told):
    """In health, and in a write, with the fix named and no secret."""
    store = open_store(url_or_store) if isinstance(url_or_store, str) else url_or_store
    async with aclosing(store):
        health = (await Instance(store).http.get("/api/health")).json()
        with pytest.raises(StoreError) as caught:
            await grow(store, "refused", b"one")
    assert told in caught.value.message
    assert health == {"ok": False, "missing": [caught.value.message]}
    assert PASSWORD not in f"{caught.value} {caught.value.__cause__}"


def create_table(url, cwd):
    command = [sys.executable, "-m", "sayso", "create-table", url]
    ran = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert PASSWORD not in ran.stdout + ran.stderr
    return ran.stdout + ran.stderr


async def test_each_step_of_setting_up_is_named_by_the_one_before(server, tmp_path):
    database = server.new_database(tables=False)
    app, owner = server.url(database), server.url(database, "owner")
    await assert_refused(app, "Run `sayso create-table`")
    assert "the database's owner" in create_table(app, tmp_path)

    made, _, *grants = create_table(owner, tmp_path).splitlines()
    assert made.startswith("Created")
    await assert_refused(app, " ".join(map(str.strip, grants)))
    server.run("".join(grants).replace("app_user", "app"), database)

    async with aclosing(open_store(app)) as store:
        head = await grow(store, "a", b"one")
        assert "there already" in create_table(app, tmp_path)
        assert await store.read("a") == Tail(head, [(1, b"one")])


async def test_many_can_create_the_tables_at_once_through_a_pooler(server):
    url = server.url(server.new_database(tables=False), "owner", shared_postgres(PASSWORD)[1])
    made = await asyncio.gather(*(asyncio.to_thread(create_tables, url) for _ in range(4)))
    assert sum(made) == 1


@pytest.mark.parametrize("is_pooled", [False, True])
async def test_a_wrong_password_or_database_is_named(server, database, is_pooled):
    port = shared_postgres(PASSWORD)[1] if is_pooled else None
    await assert_refused(server.url(database, port=port).replace("@", "x@"), "credentials")
    if not is_pooled:
        await assert_refused(server.url("absent"), "Check its spelling")


@pytest.mark.parametrize(
    "form",
    [
        "postgres://{}",
        "postgresql+psycopg://{}/?sslmode=disable",
        "postgresql://{}?supa=base-pooler.x&connect_timeout=9&pgbouncer=true&durable=true",
    ],
)
async def test_urls_work_as_hosts_and_frameworks_write_them(server, database, form):
    async with aclosing(open_store(form.format(server.url(database).partition("://")[2]))) as store:
        assert await store.append("a", EMPTY, "t", b"one")


async def test_a_burst_takes_few_connections(server, database):
    ours = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'burst'"
    async with aclosing(open_store(f"{server.url(database)}?application_name=burst")) as store:
        assert server.run(ours) == [(0,)]
        await asyncio.gather(*(grow(store, f"a{number}", b"one") for number in range(100)))
        assert 1 <= server.run(ours)[0][0] <= 4


async def test_a_server_with_no_connection_to_spare_says_so(server, database, impatient):
    server.run(f"ALTER DATABASE {database} CONNECTION LIMIT 0")
    try:
        await assert_refused(server.url(database), "no connection to spare")
    finally:
        server.run(f"ALTER DATABASE {database} CONNECTION LIMIT -1")


@pytest.mark.parametrize(
    ("limit", "told"),
    [("max_db_connections", "pool isn't full"), ("max_client_conn", "no connection to spare")],
)
async def test_a_full_pooler_says_so(server, database, stack, hasty, limit, told):
    url = server.url(database, port=server.start_pooler(stack, f"{limit} = 1"))
    with psycopg.connect(url) as hog:
        hog.execute("SELECT 1")
        await assert_refused(url, told)


async def test_an_apps_pool_is_left_as_it_was_and_named_when_it_fails(backend, hasty):
    pool = ConnectionPool(backend.url, min_size=1, open=False)
    await assert_refused(PostgresStore(pool), "Open the pool")
    with pool:
        pool.wait()
        async with aclosing(PostgresStore(pool)) as store:
            await grow(store, "a", b"one")
        assert backend.traffic.requests == 1
        with pool.connection() as db:
            assert not db.autocommit
            await assert_refused(PostgresStore(pool), "raise its max_size")


async def test_an_apps_async_pool_is_left_as_it_was_and_named_when_it_fails(backend, hasty):
    pool = AsyncConnectionPool(backend.url, min_size=1, open=False)
    await assert_refused(PostgresStore(pool), "Open the pool")
    async with pool:
        await pool.wait()
        async with aclosing(PostgresStore(pool)) as store:
            await grow(store, "a", b"one")
        assert backend.traffic.requests == 1
        async with pool.connection() as db:
            assert not db.autocommit
            await assert_refused(PostgresStore(pool), "raise its max_size")


def test_another_librarys_pool_is_refused():
    with pytest.raises(ConfigError, match=r"psycopg_pool.*given a dict"):
        PostgresStore({})


async def test_every_connection_that_a_freeze_broke_is_replaced_at_once(backend, store, impatient):
    await asyncio.gather(*(store.read("a") for _ in range(20)))
    backend.fail("down", times=1)
    kept = list(store._connections._idle.get())
    await store.read("a")
    assert len(kept) > 1
    assert all(db.closed for db in kept)


async def test_dropping_a_stray_entry_spares_a_journal_that_begins_meanwhile(backend, store):
    await grow(store, "other", b"x", put=[entry("1", b"stray")])
    waiting = "SELECT FROM pg_locks WHERE NOT granted"
    with psycopg.connect(backend.postgres_url) as beginning:
        beginning.execute("INSERT INTO sayso.heads VALUES ('a', 1, 't')")
        beginning.execute("UPDATE sayso.entries SET value = 'wanted'")
        dropping = asyncio.create_task(store.remove("a", EMPTY, [entry("1").slot]))
        while not beginning.execute(waiting).rowcount:
            await asyncio.sleep(0.01)
    await dropping
    assert await store.entries("list") == [entry("1", b"wanted")]


async def test_a_server_that_may_lose_writes_is_made_safe_or_refused(own_server):
    server, database = own_server
    url = server.url(database)

    def restart(*settings, **options):
        server.crash()
        server.start(*settings, **options)

    restart("synchronous_commit=off", "wal_writer_delay=10s")
    async with aclosing(open_store(url)) as store:
        head = await grow(store, "a", b"one", b"two")
        restart()
        assert (await store.read("a")).head == head

    restart("fsync=off")
    await assert_refused(url, "Set `fsync = on`")
    for vouched_for in (open_store(f"{url}?durable=true"), PostgresStore(url, durable=True)):
        async with aclosing(vouched_for):
            assert await vouched_for.read("refused") == Tail(EMPTY, [])
            head = await grow(vouched_for, "a", b"more", after=head)

    restart("fsync=off", "synchronous_standby_names=walproposer")  # As on Neon.
    async with aclosing(open_store(url)) as store:
        assert (await store.read("a")).head == head

    restart(replica=True)
    await assert_refused(url, "Point SAYSO_STORE at the primary")


@pytest.mark.parametrize("is_pooled", [False, True])
async def test_a_turn_outlasts_a_restart_of_the_server(own_server, stack, is_pooled):
    server, database = own_server
    paid, restarts = [], []

    @ai.tool(require_approval=True)
    async def refund() -> str:
        paid.append(40)
        await asyncio.to_thread(server.crash)
        restarts.append(asyncio.create_task(asyncio.to_thread(server.start)))
        return "Paid"

    def instance(*steps):
        store = open_store(server.url(database, port=port))
        return ai.create_app(ai.Agent([refund]), model=ScriptedModel(steps), store=store).threads

    port = server.start_pooler(stack) if is_pooled else None
    first, second = instance(call("refund"), "Done."), instance("Done.")
    (approval,) = (await first.send(ADA, "thread", "Refund me")).approvals
    try:
        await first.decide(ADA, approval["id"], granted=True)
    except StoreError:  # The server took longer than the store waits, so the client tries again.
        await asyncio.gather(*restarts)
        await first.decide(ADA, approval["id"], granted=True)
    await asyncio.gather(*restarts)
    await second.send(ADA, "thread", "Thanks")
    told = [made.result for message in second.model.requests[0].messages for made in message.calls]
    assert ([result.status for result in told], paid) == (["ok"], [40])
    await first.store.aclose()
    await second.store.aclose()


@pytest.mark.parametrize(
    ("place", "mode"),
    [("db.example/d", "require"), ("db/d?sslmode=disable", "disable"), ("localhost/d", None)],
)
def test_a_server_elsewhere_must_speak_tls(place, mode):
    assert OwnConnections(f"postgresql://{place}")._settings.get("sslmode") == mode


async def test_a_server_without_tls_says_what_to_set(server, database):
    await assert_refused(f"{server.url(database)}?sslmode=require", "sslmode=disable")
