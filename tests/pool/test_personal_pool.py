"""A personal pool starts when it is needed, goes when it is not, and is its owner's alone."""

import contextlib
import os
import shutil
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine
from support.pools import KUNTUR, PersonalPool, until
from support.probes import Gate, is_alive, run_transferring, still_runs_jobs, submit_script

from kuntur import PoolError
from kuntur.host.home import ROLES
from kuntur.server.store import schema
from kuntur.server.store.database import migrate
from kuntur.server.store.sqlite import open_database

NOBODY = 65534


def pids(pool):
    return [pid for role in ROLES if (pid := pool.home.pid(role))]


def exit_soon_when_idle(pool):
    settings = pool.home.path / "config.d"
    settings.mkdir(parents=True)
    (settings / "idle.conf").write_text("IDLE_POOL_TIMEOUT = 1\n")


def test_many_commands_at_once_start_one_pool(own_pool):
    Path("job.sub").write_text("executable = /bin/true\nqueue\n")

    commands = [
        subprocess.Popen([KUNTUR, "submit", "job.sub"], env=own_pool.environ) for _ in range(6)
    ]

    assert [command.wait() for command in commands] == [0] * 6
    assert own_pool.api.wait(range(1, 7), timeout=60).succeeded == 6
    for role in ROLES:
        assert (own_pool.home.path / f"log/{role}.log").read_text().count(" started as ") == 1
    assert own_pool.complaints() == []


@pytest.mark.usefixtures("only_sqlite")
def test_a_pool_exits_when_idle_and_a_command_that_meets_its_exit_starts_it_again(own_pool):
    exit_soon_when_idle(own_pool)
    held = own_pool.submit("executable = /bin/true\nhold = true\nqueue")
    first = pids(own_pool)

    log = own_pool.home.path / "log/server.log"
    until(lambda: "nothing to do" in log.read_text(), "the pool to begin its exit")
    assert own_pool.api.act("release", held).changed == 1

    assert own_pool.finish(held)["ExitCode"] == 0
    second = pids(own_pool)
    until(lambda: not any(map(is_alive, first + second)), "the pool to exit")
    assert own_pool.complaints() == []


@pytest.mark.usefixtures("only_sqlite")
def test_a_pool_stays_for_a_running_job_and_after_up(own_pool):
    exit_soon_when_idle(own_pool)
    gate = Gate()
    job = submit_script(own_pool, gate.script)
    first, server = pids(own_pool), psutil.Process(own_pool.home.pid("server"))
    with pytest.raises(psutil.TimeoutExpired):
        server.wait(3)

    own_pool.up()
    gate.open()
    assert own_pool.finish(job)["NumJobStarts"] == 1
    with pytest.raises(psutil.TimeoutExpired):
        server.wait(3)
    assert pids(own_pool) == first


def test_a_home_may_have_a_long_path_with_spaces_and_accents(folder):
    pool = PersonalPool(folder / "José's 100% pool?" / ("deep" * 50) / "caf\udce9")
    try:
        assert run_transferring(pool, "echo hello")["ExitCode"] == 0
        assert Path("out").read_text() == "hello\n"
        assert pool.complaints() == []
    finally:
        pool.run("kuntur", "down", errors="replace")


def test_deleting_the_home_ends_the_pool_and_its_jobs(own_pool):
    gate = Gate()
    submit_script(own_pool, gate.script)
    processes = gate.wait_for() + pids(own_pool)

    shutil.rmtree(own_pool.home.path)

    until(lambda: not any(map(is_alive, processes)), "the pool and its job to end")
    assert still_runs_jobs(own_pool)


def test_a_pool_opens_no_network_port(own_pool):
    pool = own_pool  # one that has run a Chirp job listens on loopback
    assert run_transferring(pool, "echo hello")["ExitCode"] == 0

    connections = [psutil.Process(pid).net_connections("inet") for pid in pids(pool)]

    assert connections == [[], [], []]


@pytest.fixture
def open_folder(monkeypatch):
    """A current folder that any user can reach, which pytest's own are not."""
    path = Path(tempfile.mkdtemp(prefix="kuntur-test-"))
    path.chmod(0o777)
    monkeypatch.chdir(path)
    yield path
    shutil.rmtree(path)


@contextlib.contextmanager
def as_nobody():
    os.seteuid(NOBODY)
    try:
        yield
    finally:
        os.seteuid(0)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as a second user")
def test_another_user_is_refused(open_folder):
    pool = PersonalPool(open_folder)
    try:
        job = pool.submit("executable = /bin/true\nhold = true\nqueue")
        with as_nobody(), pytest.raises(PoolError, match="belongs to another user"):
            pool.api.act("remove", job)

        pool.home.run.chmod(0o755)  # even if its owner is careless
        (pool.home.run / "server.sock").chmod(0o777)
        with as_nobody(), pytest.raises(PoolError, match="personal pool of root"):
            pool.api.act("remove", job)

        assert pool.ad(job)["JobStatus"] == 5
    finally:
        pool.down()


def test_a_queue_from_a_later_version_is_refused_and_left_alone(own_pool):
    path = own_pool.home.path / "spool/queue.db"
    path.parent.mkdir(parents=True)
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript(
            "CREATE TABLE alembic_version (version_num); INSERT INTO alembic_version VALUES ('99')"
        )

        with pytest.raises(PoolError, match=r"format 99, from a later Kuntur\nUpgrade"):
            own_pool.api.slots()

        assert database.execute("SELECT name FROM sqlite_master").fetchall() == [
            ("alembic_version",)
        ]
    assert pids(own_pool) == []


def test_the_migrations_give_exactly_the_schema_of_a_new_queue(tmp_path):
    def layout(connection):
        ask = connection.exec_driver_sql
        columns = "SELECT m.name, c.name, c.type, c.`notnull`, c.dflt_value, c.pk "
        columns += "FROM sqlite_master m, pragma_table_info(m.name) c"
        indexes = "SELECT name, sql FROM sqlite_master WHERE type = 'index'"
        return [set(ask(each)) for each in (columns, indexes, "SELECT * FROM alembic_version")]

    with create_engine("sqlite://").begin() as migrated:
        migrate(migrated, "memory", tmp_path)
        assert compare_metadata(MigrationContext.configure(migrated), schema.metadata) == []
        with open_database(tmp_path / "queue.db") as connection:
            assert layout(connection) == layout(migrated)
    connection.engine.dispose()
