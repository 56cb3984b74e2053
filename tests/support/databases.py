"""Real PostgreSQL servers, and the choice of database for the pools that tests make.

That is SQLite, unless a test uses `either_database`, or KUNTUR_TEST_DATABASE is `postgresql`.
"""

import contextlib
import hashlib
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from kuntur.server.store import Store
from kuntur.server.store.sqlite import Sqlite

PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)

_in_use = []  # the server that new pools get, if any


class PostgreSQL:
    """On a Unix socket in a folder of its own, which every account can reach."""

    def __init__(self, folder):
        self.folder, self._account = folder, {}
        folder.chmod(0o755)
        if os.geteuid() == 0:
            self._account = {"user": "postgres", "group": "postgres", "extra_groups": []}
            shutil.chown(folder, "postgres")
        self._run("initdb", "-A", "trust", "-U", "kuntur", "-N", "-E", "UTF8", "--locale=C")

    def start(self):
        options = f"-k {self.folder} -c listen_addresses='' -c shared_buffers=32MB"
        self._run("pg_ctl", "-w", "-l", self.folder / "log", "-o", options, "start")

    def stop(self):
        """As a crash does."""
        self._run("pg_ctl", "-m", "immediate", "stop")

    @property
    def pid(self):
        return int((self.folder / "db/postmaster.pid").read_text().split()[0])

    def url(self, name, host=None):
        """Of a schema for that name, which is as good as a database and quicker to make."""
        schema = f"pool{hashlib.sha256(os.fsencode(name)).hexdigest()[:12]}"
        self.ask(f"CREATE SCHEMA IF NOT EXISTS {schema}")
        return f"{self._url(host)}&options=-csearch_path%3D{schema}"

    def ask(self, statement, url=None):
        import psycopg

        with psycopg.connect(url or self._url(None), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def _url(self, host):
        return f"postgresql://kuntur@/postgres?host={host or self.folder}"

    def _run(self, program, *arguments):
        command = [PROGRAMS / program, "-D", self.folder / "db", *arguments]
        done = subprocess.run(command, cwd="/", capture_output=True, text=True, **self._account)
        assert done.returncode == 0, (done.stdout, done.stderr)


@contextlib.contextmanager
def _running():
    if PROGRAMS is None:
        pytest.skip("PostgreSQL is not installed")
    with tempfile.TemporaryDirectory(prefix="postgres-", dir="/tmp") as folder:
        server = PostgreSQL(Path(folder))
        server.start()
        try:
            yield server
        finally:
            if (server.folder / "db/postmaster.pid").exists():
                server.stop()


@pytest.fixture(scope="session")
def postgresql():
    with _running() as server:
        yield server


@pytest.fixture
def own_postgresql():
    """For a test that stops it."""
    with _running() as server:
        yield server


@pytest.fixture(scope="session", autouse=True)
def _chosen_database(request):
    if os.environ.get("KUNTUR_TEST_DATABASE") == "postgresql":
        _in_use.append(request.getfixturevalue("postgresql"))


@pytest.fixture
def only_sqlite():
    """For a test of the file itself, or one that chooses its own database."""
    _in_use.append(None)
    yield
    _in_use.pop()


@pytest.fixture(params=["sqlite", "postgresql"])
def either_database(request):
    _in_use.append(request.getfixturevalue("postgresql") if request.param != "sqlite" else None)
    _opened.append([])
    yield
    for store in _opened.pop():
        store.close()
    _in_use.pop()


_opened = [[]]


def url_for(folder):
    return _in_use[-1].url(folder) if _in_use and _in_use[-1] else None


def open_store(folder, url=None, on_ousted=pytest.fail):
    if not (url := url or url_for(folder)):
        return Store(Sqlite(folder / "queue.db"))
    from kuntur.server.store.postgres.database import Postgres
    from kuntur.server.store.postgres.election import Election
    from kuntur.server.store.postgres.session import Place

    election, deadline = Election(Place(url)), time.monotonic() + 30
    while not election.poll():
        assert time.monotonic() < deadline, "the earlier store is still open"
        time.sleep(0.005)
    _opened[-1].append(store := Store(Postgres(election, folder, on_ousted)))
    return store
