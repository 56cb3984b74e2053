import time

import pytest
from sqlalchemy import func, select
from support.upkeep import KeptPool

from kuntur.errors import PoolError
from kuntur.model.ids import JobId, Target
from kuntur.server.store import retention, schema
from kuntur.server.store.retention import Limits

NOTHING = Limits(days=None, jobs=0)
TABLES = (schema.jobs, schema.tickets, schema.events, schema.clusters)


@pytest.fixture
def sim(tmp_path):
    pool = KeptPool(tmp_path)
    pool.add_worker(cpus=20)
    yield pool
    pool.store.close()


def run(sim, count=1, **attributes):
    jobs = sim.submit(count, RunsFor=0, **attributes)
    sim.advance(1)
    return jobs


def sweep(sim, limits, later=60, needed=()):
    for _ in retention.sweep(sim.store, limits, time.time() + later, needed.__contains__):
        pass


def history(sim):
    return sorted(JobId(cluster, ad["ProcId"]) for cluster, ad in sim.store.archive.history([]))


def rows(sim):
    count = select(func.count())
    return [sim.store.database.rows(count.select_from(table))[0][0] for table in TABLES]


@pytest.mark.usefixtures("either_database")
def test_the_latest_jobs_stay_and_a_cluster_keeps_its_counts(sim):
    first, second = run(sim, 3, ExitsWith=1), run(sim, 150)

    sweep(sim, Limits(days=None, jobs=10))

    assert len(history(sim)) == 10
    assert set(history(sim)) < set(second)
    assert (sim.progress(1).failed, sim.progress(2).succeeded) == (3, 150)
    for job in (first[0], 1, second[0]):
        with pytest.raises(PoolError, match="has expired from the history"):
            sim.why(job)
    with pytest.raises(PoolError, match="there is no job"):
        sim.why(JobId(1, 3))


@pytest.mark.usefixtures("either_database")
def test_a_job_stays_until_it_is_older_than_the_limit(sim):
    jobs = run(sim)

    sweep(sim, Limits(days=2, jobs=None), later=86400)
    assert history(sim) == jobs
    sweep(sim, Limits(days=2, jobs=None), later=3 * 86400)
    assert history(sim) == []


@pytest.mark.usefixtures("either_database")
def test_what_is_still_needed_stays(sim):
    unfinished, _ = sim.submit(each=[{"RunsFor": 0}, {"RunsFor": 1000}])
    (mailed,), (spooled,) = run(sim, JobNotification=2), run(sim)
    (plain,) = run(sim)

    sweep(sim, NOTHING, later=0)
    assert plain in history(sim), "whoever waited for it has yet to ask how it ended"
    sweep(sim, NOTHING, needed={spooled.cluster})

    assert history(sim) == [unfinished, mailed, spooled]


@pytest.mark.usefixtures("either_database")
def test_events_stay_until_they_are_in_their_log_and_their_follower_has_them(sim):
    (logged,), (followed,) = run(sim, UserLog="/log"), sim.submit(RunsFor=1)
    seen, _ = sim.store.archive.events_after(0, [Target(*followed)])
    sim.advance(2)

    sweep(sim, NOTHING)

    assert history(sim) == []
    assert sim.event_numbers(logged) == [0, 1, 5]
    assert [event.number for event in (*seen, *sim.events(followed))] == [0, 1, 5]


@pytest.mark.usefixtures("either_database")
def test_numbers_never_go_back_and_no_submission_is_taken_twice(sim):
    run(sim, 2)
    before = (sim.store.last_seq, sim.store.departures)

    sweep(sim, NOTHING)
    assert (rows(sim), sim.store.archive.submission_of(1)) == ([0, 0, 0, 1], "submission1")
    sweep(sim, NOTHING, later=7200)
    sim.crash_server()
    sim.start_server()

    assert rows(sim) == [0, 0, 0, 0]
    assert (sim.store.last_seq, sim.store.departures) == before
    assert sim.store.archive.submission_of(1) is not None
    assert run(sim) == [JobId(2, 0)]
    with pytest.raises(PoolError, match="cluster 1 has expired"):
        sim.why(1)


@pytest.mark.usefixtures("only_sqlite")
def test_the_file_stops_growing(sim):
    sizes = []
    for _ in range(4):
        run(sim, 100)
        sweep(sim, Limits(days=None, jobs=20))
        with sim.store.database.connection.begin():
            sizes.append(
                sim.store.database.connection.exec_driver_sql("PRAGMA page_count").scalar()
            )

    assert sizes[-1] <= sizes[-2] + 1
