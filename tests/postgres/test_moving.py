"""From SQLite to PostgreSQL and back, and never onto an empty queue by mistake."""

import tarfile
from pathlib import Path

import pytest
from support.pools import PersonalPool, program, until

TRUE = "executable = /bin/true\n"


def tickets_of(pool, job):
    return pool.api._transport.exchange("GET", f"/jobs/{job}/tickets", b"")


def whole(pool):
    ads = [*pool.api.query(), *pool.api.history()]
    ads = [{name: str(value) for name, value in ad.items() if name != "ServerTime"} for ad in ads]
    return ads, list(pool.api.events(follow=False))


def test_one_command_moves_a_pool_with_its_history_and_its_running_job(own_pool, postgresql):
    own_pool.finish(ended := own_pool.submit(f'{TRUE}+Note = "é"\nqueue 3'))
    late = own_pool.submit(f"{TRUE}hold = true\nmax_materialize = 2\nqueue 5")
    program("job.sh", "until [ -e go ]; do sleep 0.05; done")
    running = own_pool.submit("executable = job.sh\nqueue")
    until(lambda: own_pool.ad(running)["JobStatus"] == 2)
    history, tickets = list(own_pool.api.history()), tickets_of(own_pool, f"{ended}.1")

    said = own_pool.run("kuntur", "migrate", url := postgresql.url(Path.cwd())).stdout

    assert "Moved 3 queued jobs and 3 of the history" in said
    assert list(map(str, own_pool.api.history())) == list(map(str, history))
    assert tickets_of(own_pool, f"{ended}.1") == tickets
    Path("go").touch()
    assert own_pool.finish(running)["NumJobStarts"] == 1
    assert own_pool.submit(f"{TRUE}queue") == running + 1
    assert len(list(own_pool.api.query(late))) == 2
    assert postgresql.ask("SELECT count(*) FROM clusters", url) == [(4,)]
    assert own_pool.complaints() == []


def test_a_shared_pool_keeps_its_tokens_and_its_worker(new_shared_pool, postgresql):
    pool = new_shared_pool()
    worker, url = pool.add_worker(), postgresql.url(pool.folder)
    assert "Stop it first" in pool.run("kuntur", "migrate", url, check=False).stderr

    pool.server.stop()
    pool.run("kuntur", "migrate", url)
    pool.start_server()

    pool.wait_for(worker)
    assert postgresql.ask("SELECT count(*) FROM records WHERE kind = 'token'", url) == [(1,)]


@pytest.mark.long
def test_a_move_that_fails_changes_nothing(own_pool, postgresql, tmp_path):
    other = PersonalPool(tmp_path / "other")
    other.up(f"DATABASE_URL={(taken := postgresql.url(tmp_path))}")
    other.down()
    job = own_pool.submit(f"{TRUE}hold = true\nqueue")
    refusals = {
        taken: "already holds another",
        "mysql://host/db": "is not a PostgreSQL URL",
        f"postgresql://u:hunter2@/db?host={tmp_path}": "cannot reach the PostgreSQL database db",
        f"postgresql://u@/db?host={tmp_path}&passfile=/absent": "passfile /absent was not used",
        "postgresql://u:hunter2@host/db?nonsense=1": "DATABASE_URL is not one that",
    }

    for url, cause in refusals.items():
        said = own_pool.run("kuntur", "migrate", url, check=False).stderr
        assert cause in said and "hunter2" not in said

    assert own_pool.ad(job)["JobStatus"] == 5 and (own_pool.home.path / "spool/queue.db").exists()


@pytest.mark.parametrize("mistake", ["unset", "another"])
def test_a_wrong_url_does_not_begin_an_empty_queue(own_pool, postgresql, tmp_path, mistake):
    own_pool.up(right := f"DATABASE_URL={postgresql.url(tmp_path)}")
    job = own_pool.submit(f"{TRUE}hold = true\nqueue")
    own_pool.down()
    wrong = "" if mistake == "unset" else postgresql.url(tmp_path / "another")

    refused = own_pool.run("kuntur", "up", f"DATABASE_URL={wrong}", check=False)

    assert refused.returncode and "Correct DATABASE_URL" in refused.stderr
    own_pool.up(right)
    assert own_pool.ad(job)["JobStatus"] == 5


def test_a_queue_goes_on_without_its_spool_only_when_told_to(own_pool, postgresql, tmp_path):
    own_pool.up(f"DATABASE_URL={postgresql.url(tmp_path)}")
    job = own_pool.submit(f"{TRUE}hold = true\nqueue")
    own_pool.down()
    fresh = tmp_path / "fresh"

    refused = own_pool.run("kuntur", "up", f"SPOOL={fresh}", check=False)
    assert refused.returncode and f"`touch {fresh}/active`" in refused.stderr

    (fresh / "active").touch()
    own_pool.up(f"SPOOL={fresh}")
    assert own_pool.ad(job)["JobStatus"] == 5


@pytest.mark.parametrize("target", ["sqlite", "postgresql"])
@pytest.mark.long
def test_a_backup_of_postgresql_opens_in_either_database(own_pool, postgresql, tmp_path, target):
    own_pool.up(f"DATABASE_URL={postgresql.url(tmp_path)}")
    own_pool.finish(own_pool.submit(f"{TRUE}queue 2"))
    own_pool.submit(f"{TRUE}hold = true\nqueue 2")
    before = whole(own_pool)
    own_pool.run("kuntur", "backup", "pool.tar")
    own_pool.down()

    with tarfile.open("pool.tar") as archive:
        archive.extractall(own_pool.home.path, filter="tar")
    own_pool.up(f"DATABASE_URL={'' if target == 'sqlite' else postgresql.url(tmp_path / 'new')}")

    assert whole(own_pool) == before
