import contextlib
import json
import random
import shutil
import sqlite3

import pytest
from support.upkeep import KeptPool

from kuntur.errors import PoolError
from kuntur.model.ids import JobId, Target
from kuntur.scheduler import accounting
from kuntur.server.startup.revival import blame
from kuntur.server.store import Store, retention, schema
from kuntur.server.store.archive import warn_once
from kuntur.server.store.sqlite import Sqlite

pytestmark = pytest.mark.usefixtures("only_sqlite")

RUNNING, IDLE, ENDED, UNMADE = JobId(2, 0), JobId(2, 1), JobId(1, 0), JobId(2, 4)
NONSENSE = [b"", b"\xff\x00{", b"[]", b"{}", b'{"status":2}', "text", 7, -1, 2**63 - 1, 1.5]
ROWS = {
    "jobs": ["cluster = 1 AND proc = 0", "cluster = 2 AND proc = 0", "cluster = 2 AND proc = 1"],
    "clusters": ["id = 1", "id = 2"],
    "batches": ["first_proc = 0", "first_proc = 3"],
    "tickets": ["proc = 0"],
    "events": ["seq = 1", "seq = 7"],
}


@pytest.fixture
def sim(tmp_path):
    """Crashed, with cluster 1 in the history, 2 under way and partly admitted, and 3 waiting."""
    warn_once.cache_clear()
    pool = KeptPool(tmp_path)
    pool.add_worker(cpus=1)
    pool.submit(2, RunsFor=1, UserLog="/log")
    pool.advance(3)
    pool.submit(6, RunsFor=3, JobMaterializeLimit=2, JobLeaseDuration=30, UserLog="/log")
    pool.submit(1, RunsFor=1)
    pool.scheduler.queue.records("note", int).put("one", 1)
    pool.advance(1)
    assert pool.running() == [RUNNING]
    pool.crash_server()
    yield pool
    pool.store.close()


def sql(sim, statement, *values):
    with contextlib.closing(sqlite3.connect(sim.folder / "queue.db")) as database, database:
        return database.execute(statement, values).fetchall()


def damage_job(sim, job, column, value):
    sql(sim, f"UPDATE jobs SET {column} = ? WHERE cluster = ? AND proc = ?", value, *job)


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]


def test_a_job_with_a_damaged_ad_is_held_for_good_and_the_rest_go_on(sim, caplog):
    damaged = b'{"ProcId":1,"Args":{"expr":"1 +"}}'
    damage_job(sim, IDLE, "ad", damaged)

    sim.start_server()
    sim.advance(30)
    sim.act("release", IDLE)
    sim.crash_server()
    sim.start_server()
    sim.advance(3)

    assert (sim.starts[IDLE], sim.progress(2).held, sim.progress(2).succeeded) == (0, 1, 5)
    assert "stored record is damaged" in sim.why(IDLE)
    assert [warning[:8] for warning in warnings(caplog)] == ["job 2.1:"]
    assert sql(sim, "SELECT cluster, proc, part, data FROM damaged") == [(2, 1, "ad", damaged)]
    assert sim.act("remove", IDLE).changed == 1
    assert not sim.scheduler.queue.clusters


def test_a_job_whose_state_is_lost_starts_nowhere_else_while_its_attempt_may_live(sim):
    damage_job(sim, RUNNING, "state", b"\x00")
    (first,) = sim.workers
    (process,) = first.starter.running()
    process.ends_at += 1000
    first.cut_off()

    sim.start_server()
    sim.add_worker(cpus=4)
    assert sim.ad(RUNNING)["JobStatus"] == 5
    sim.act("release", RUNNING)
    sim.advance(10)
    assert sim.starts[RUNNING] == 1
    first.reachable = True
    sim.advance(10)

    assert (sim.starts[RUNNING], sim.ad(RUNNING)["JobStatus"]) == (2, 4)
    assert [ticket.attempt for ticket in sim.tickets(RUNNING)] == [1, 2]


def test_a_cluster_whose_ad_is_lost_keeps_its_owner_and_runs_once_it_is_mended(sim, caplog):
    ((whole,),) = sql(sim, "SELECT ad FROM clusters WHERE id = 2")
    sql(sim, "UPDATE clusters SET ad = 'lost' WHERE id = 2")
    for _ in range(2):
        sim.start_server()
        sim.advance(3)
        assert (sim.progress(2).held, sim.ad(IDLE)["Owner"]) == (2, "user")
        sim.crash_server()
    assert [warning[:10] for warning in warnings(caplog)] == ["cluster 2:"]

    sql(sim, "UPDATE clusters SET ad = ? WHERE id = 2", whole.decode())
    sim.start_server()
    sim.act("release", 2)
    sim.advance(30)

    assert sim.progress(2).succeeded == 6


def test_one_bad_job_in_a_batch_is_held_alone(sim):
    ((data,),) = sql(sim, "SELECT data FROM batches WHERE first_proc = 3")
    batch = json.loads(data)
    batch["ads"][1] = {"Args": {"expr": "("}}
    sql(sim, "UPDATE batches SET data = ? WHERE first_proc = 3", json.dumps(batch))

    sim.start_server()
    sim.advance(30)

    assert (sim.progress(2).succeeded, sim.starts[UNMADE]) == (5, 0)
    assert "stored record is damaged" in sim.why(UNMADE)


def test_the_history_shows_a_damaged_job_and_why_says_that_it_is(sim, caplog):
    damage_job(sim, ENDED, "ad", b"{")
    sim.start_server()

    assert sim.ad(ENDED)["JobStatus"] == 4
    with pytest.raises(PoolError, match=r"record of job 1\.0 is damaged"):
        sim.why(ENDED)
    assert "succeeded" in sim.why(1)
    assert len(warnings(caplog)) == 1


def test_a_job_that_made_the_server_fail_is_held_by_the_next(sim, monkeypatch):
    def note_start(ad, *arguments):
        if (ad["ClusterId"], ad["ProcId"]) == IDLE and ad["JobStatus"] != 5:
            raise ZeroDivisionError
        real(ad, *arguments)

    real = accounting.note_start
    monkeypatch.setattr(accounting, "note_start", note_start)
    sim.start_server()
    with pytest.raises(ZeroDivisionError) as fault:
        sim.advance(30)
    assert blame(sim.store, fault.value)
    sim.crash_server()

    sim.start_server()
    sim.advance(30)

    assert "ZeroDivisionError" in sim.ad(IDLE)["HoldReason"]
    assert (sim.progress(2).succeeded, sim.progress(3).succeeded) == (5, 1)


def test_a_damaged_file_names_the_remedy(tmp_path):
    (tmp_path / "queue.db").write_bytes(b"no database" * 100)

    with pytest.raises(PoolError, match="Restore a backup"):
        Store(Sqlite(tmp_path / "queue.db"))


def test_no_value_in_any_column_stops_the_server_or_the_other_jobs(sim, pytestconfig):
    """Each column gets a few seeded values, or with -vv all of them."""
    chance, path = random.Random(1), sim.folder / "queue.db"
    shutil.copy(path, sim.folder / "whole.db")
    cases = [
        (table.name, column.name, row, value)
        for table in schema.metadata.sorted_tables
        if sql(sim, f"SELECT 1 FROM {table.name}")
        for column in table.columns
        if not column.primary_key
        for row in ROWS.get(table.name, ["true"])
        for value in NONSENSE
    ]
    for case in cases if pytestconfig.get_verbosity() > 1 else chance.sample(cases, 20):
        table, column, row, value = case
        shutil.copy(sim.folder / "whole.db", path)
        sql(sim, f"UPDATE {table} SET {column} = ? WHERE {row}", value)
        pool = KeptPool(sim.folder)
        try:
            _use_everything(pool)
        except BaseException as error:
            error.add_note(f"after damage to {case}")
            raise
        finally:
            pool.store.close()


def _use_everything(pool):
    pool.store.outbox.past_mark()
    pool.add_worker(cpus=4)
    pool.advance(12)
    assert pool.progress(3).succeeded == 1
    for cluster in (1, 2):
        with contextlib.suppress(PoolError):
            pool.why(cluster)
        pool.progress(cluster)
        pool.events(JobId(cluster, 0))
        list(pool.store.archive.history([Target(cluster, None)]))
    pool.act("remove", constraint="true")
    assert all(job.attempt for job in pool.scheduler.queue.select([]))
    assert pool.submit()[0].cluster > 3
    for _ in retention.sweep(pool.store, retention.Limits(0, 0), 2e9, lambda _: False):
        pass
    assert not list(pool.store.archive.history([Target(3, None)]))
