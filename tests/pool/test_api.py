"""The Python API as a script uses it, and what the HTTP API under it promises."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.pools import program
from support.probes import TRANSFER, Gate, request, still_runs_jobs, submit_script

import kuntur
from kuntur import JobId, Outcome
from kuntur.classad import parse
from kuntur.host.endpoints import LocalEndpoint

TRUE = "executable = /bin/true"


def test_a_script_submits_a_sweep_waits_and_reads_the_results(pool, monkeypatch):
    monkeypatch.setenv("KUNTUR_HOME", str(pool.home.path))
    program("job.sh", "exit $1")
    Path("sweep.sub").write_text("executable = job.sh\narguments = $(Step)\noutptu = o\nqueue $(n)")
    api = kuntur.connect()

    submission = api.submit("sweep.sub", macros={"n": "3"})
    progress = api.wait(submission)

    assert list(submission.clusters.values()) == [3]
    assert "output" in submission.warnings[0]
    assert (progress.succeeded, progress.failed, progress.total) == (1, 2, 3)
    failed = api.history(submission, constraint="ExitCode != 0")
    assert sorted(ad["ExitCode"] for ad in failed) == [1, 2]


def test_jobs_are_chosen_by_id_constraint_and_limit(pool):
    job = pool.submit(f"{TRUE}\nhold = true\n+Twice = 2 * ProcId\nqueue 5")

    def procs(*jobs, **options):
        return [ad["ProcId"] for ad in pool.api.query(*jobs, **options)]

    assert procs([f"{job}.3", JobId(job, 1), f"{job}.9"]) == [1, 3]
    assert procs(job, constraint="Twice > 2", limit=2) == [2, 3]
    assert procs([]) == procs(job + 1) == []
    (ad,) = pool.api.query(JobId(job, 4), attributes=["twice"])
    assert (ad.evaluate("Twice"), "Cmd" in ad) == (8, False)


def test_actions_count_what_they_did(pool):
    job = pool.submit(f"{TRUE}\nrequirements = false\nqueue 3")

    assert pool.api.act("hold", f"{job}.0", reason="later", subcode=7) == Outcome(changed=1)
    assert (pool.ad(job)["HoldReason"], pool.ad(job)["HoldReasonSubCode"]) == ("later", 7)
    assert pool.api.act("hold", job, constraint="ProcId < 2") == Outcome(changed=1, already=1)
    assert pool.api.act("release", job) == Outcome(changed=2, wrong_status=1)
    assert pool.api.act("remove", []) == Outcome()
    assert pool.api.edit(f"{job}.1", {"Requirements": parse("true")}) == Outcome(changed=1)
    assert pool.api.wait(job).succeeded == 1
    assert pool.api.act("remove", job) == Outcome(changed=2)
    assert [ad["ProcId"] for ad in pool.api.history(job)] == [2, 0, 1]


def test_events_come_as_they_happen_and_end_with_the_job(pool):
    gate = Gate()
    job = submit_script(pool, gate.script)
    events = (type(event).__name__ for event in pool.api.events(job))

    assert [next(events), next(events)] == ["Submitted", "Executing"]
    assert not pool.api.wait(job, timeout=0.1).settled
    assert [slot.get("JobId") for slot in pool.api.slots()] == [None, f"{job}.0"]
    gate.open()
    assert list(events)[-1] == "Terminated"


def test_a_fault_in_the_last_job_queues_nothing(pool):
    with pytest.raises(kuntur.SubmitError, match="request_memory"):
        pool.api.submit(text=f"{TRUE}\nrequest_memory = $(m)\nqueue m in (1, 2, 3+)")

    assert list(pool.api.query()) == []


def test_threads_can_share_one_connection(pool):
    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(lambda _: still_runs_jobs(pool), range(24)))


def test_a_job_is_always_in_the_queue_or_the_history_and_its_log_is_never_behind(pool):
    count, ended = 400, set()
    settings = f"{TRANSFER}\nlog = log\noutput = out.$(Process)"
    job = submit_script(pool, "echo hello", settings, count)

    while len(ended) < count:
        queued = {ad["ProcId"] for ad in pool.api.query(job, attributes=["ProcId"])}
        ended = {ad["ProcId"] for ad in pool.api.history(job, attributes=["ProcId"])}
        log = Path("log").read_text()

        assert queued | ended == set(range(count))
        for proc in ended:
            assert f"005 ({job:03}.{proc:03}.000)" in log
            assert Path(f"out.{proc}").exists()


def new_submission(pool):
    """A cluster's id, and the lines of a submission of two held jobs."""
    cluster = request(pool, "POST", "/clusters")[1]["cluster"]
    messages = [
        {"type": "cluster", "id": cluster, "ad": {"JobStatus": 5}},
        {"type": "jobs", "ads": [{}, {}]},
        {"type": "end"},
    ]
    return cluster, [json.dumps(message).encode() + b"\n" for message in messages]


def test_repeating_a_submission_queues_it_once(pool):
    cluster, lines = new_submission(pool)

    def put(name):
        return request(pool, "PUT", f"/submissions/{name}", b"".join(lines))[0]

    assert [put("the-same"), put("the-same"), put("some-other")] == [200, 200, 400]
    assert pool.api.act("remove", cluster).changed == 2
    assert put("the-same") == 200
    assert list(pool.api.query()) == []


def test_a_client_that_dies_halfway_through_a_submit_queues_nothing(pool):
    cluster, lines = new_submission(pool)

    with contextlib.closing(LocalEndpoint(pool.home).connection()) as connection:
        headers = {"Content-Length": sum(map(len, lines))}
        connection.request("PUT", "/api/v1/submissions/cut-short", b"".join(lines[:-1]), headers)
        assert still_runs_jobs(pool)  # a slow client delays nobody

    assert still_runs_jobs(pool)
    assert pool.api.wait(cluster).total == 0
