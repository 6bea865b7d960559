"""A real PostgreSQL, and a real PgBouncer that pools by transaction."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from itertools import count
from pathlib import Path

import psycopg

from sayso.stores.postgres import GRANTS, create_tables
from tests.support import daemons, needs

#: Neither program runs as root.
USER = "nobody" if os.geteuid() == 0 else None

numbers = count(1)


def _program(name):
    """Debian keeps them off the PATH."""
    folders = [*map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"))[::-1]), "/usr/sbin"]
    return shutil.which(name, path=os.pathsep.join(folders)) or needs.program(name)


def _folder(stack):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    if USER:
        shutil.chown(folder, USER)
    return folder


class Postgres:
    """`owner` may do anything. `app` has only the grants that `sayso create-table` names."""

    def __init__(self, stack, password):
        self.password, self.port = password, daemons.free_port()
        self._data, self._spare = _folder(stack), []
        self._running = stack.enter_context(ExitStack())
        command = [_program("initdb"), self._data, "-U", "owner", "-E", "UTF8", "--no-sync"]
        subprocess.run(
            [*command, "--no-locale"], user=USER, cwd="/", check=True, capture_output=True
        )
        rules = "host all owner 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        (self._data / "pg_hba.conf").write_text(rules)
        self.start()
        self.run(f"CREATE ROLE app LOGIN PASSWORD '{password}'")

    def start(self, *settings, replica=False):
        if replica:
            (self._data / "standby.signal").touch()
        own = [f"port={self.port}", "listen_addresses=127.0.0.1", "unix_socket_directories="]
        command = [_program("postgres"), "-D", self._data, *(f"--{it}" for it in [*own, *settings])]
        daemons.start(self._running, command, self.port, user=USER, stop=signal.SIGQUIT)
        for _ in range(1000):
            with suppress(psycopg.OperationalError):
                return self.run("SELECT 1")
            time.sleep(0.02)
        raise RuntimeError("PostgreSQL didn't start")

    def crash(self):
        """Stop with no checkpoint, and lose whatever hasn't been written to the log."""
        self._running.close()

    def url(self, database="postgres", user="app", port=None):
        return f"postgresql://{user}:{self.password}@127.0.0.1:{port or self.port}/{database}"

    def run(self, statement, database="postgres"):
        with psycopg.connect(self.url(database, "owner"), autocommit=True) as db:
            cursor = db.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def new_database(self, tables=True):
        """Its own order of text isn't byte order, as in most real databases."""
        name, order = f"sayso{next(numbers)}", "LOCALE_PROVIDER icu ICU_LOCALE 'en'"
        self.run(f"CREATE DATABASE {name} TEMPLATE template0 {order}")
        if tables:
            create_tables(self.url(name, "owner"))
            self.run(" ".join(GRANTS).replace("app_user", "app"), name)
        return name

    @contextmanager
    def empty_database(self):
        """Making one is slow, so each is used again."""
        name = self._spare.pop() if self._spare else self.new_database()
        self.run("TRUNCATE sayso.heads, sayso.batches, sayso.entries", name)
        try:
            yield name
        finally:
            self._spare.append(name)

    def start_pooler(self, stack, *settings):
        """Returns its port. Its few connections to the server take turns among the clients."""
        folder, port = _folder(stack), daemons.free_port()
        (folder / "users").write_text(f'"app" "{self.password}"\n"owner" "{self.password}"\n')
        lines = [
            *("[databases]", f"* = host=127.0.0.1 port={self.port}", "[pgbouncer]"),
            *("listen_addr = 127.0.0.1", f"listen_port = {port}", "unix_socket_dir ="),
            *("auth_type = scram-sha-256", f"auth_file = {folder}/users"),
            *("pool_mode = transaction", "default_pool_size = 3", "server_round_robin = 1"),
            *("server_login_retry = 0.1", "max_client_conn = 500", *settings),
        ]
        (folder / "pgbouncer.ini").write_text("\n".join(lines) + "\n")
        command = [_program("pgbouncer"), folder / "pgbouncer.ini"]
        return daemons.start(stack, command, port, user=USER)


@cache
def shared_postgres(password):
    """The server that a process's tests share, and its pooler's port."""
    server = Postgres(daemons.at_exit, password)
    return server, server.start_pooler(daemons.at_exit)
