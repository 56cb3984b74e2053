"""No value in an ad, and no request, harms a daemon or anybody else's jobs."""

import contextlib
import json
import shutil
from pathlib import Path

import pytest
from support.pools import KNOBS, PersonalPool, until
from support.probes import TRANSFER, Gate, request, sandboxes, still_runs_jobs, submit_script

from kuntur import KunturError
from kuntur.classad import parse
from kuntur.host.home import ROLES

RUNAWAY = f'regexp("^(a|aa)+\\\\1$", "{"a" * 80}!")'

# Every attribute that the server or the worker reads, or adds to.
ATTRIBUTES = """
    AllowedExecuteDuration AllowedJobDuration Args Arguments BytesRecvd BytesSent CheckpointNumber
    Cmd CommittedTime CumulativeRemoteUserCpu DAGManNodesLog DeferralTime DeferralWindow DiskUsage
    Env Environment Err ExitCode FileSystemDomain HoldKillSig HoldReasonCode In IsNoopJob Iwd
    JobAdInformationAttrs JobCurrentStartDate JobLeaseDuration JobMachineAttrs
    JobMachineAttrsHistoryLength JobMaterializeLimit JobMaxVacateTime JobPrio JobSuccessExitCode
    KillSig LeaveJobInQueue MaxTransferInputMB MaxTransferOutputMB NiceUser NumHolds
    NumHoldsByReason NumJobStarts OnExitHold OnExitHoldReason OnExitHoldSubCode Out PeriodicHold
    PeriodicRemove PreserveRelativePaths QDate Rank RemoteWallClockTime RequestCpus RequestDisk
    RequestMemory Requirements ShouldTransferFiles StreamOut SuccessCheckpointExitBySignal
    TimerRemove TransferExecutable TransferInput TransferOutput TransferOutputRemaps UserLog
    UserLogUseXML WhenToTransferOutput
""".split()  # noqa: SIM905

ODD_VALUES = {
    "true": True,
    "negative": -(2**63),
    "huge": 2**63 - 1,
    "vast": 1e308,
    "nan": float("nan"),
    "empty": "",
    "nul": "a\0b",
    "lines": "a\n...\n\"b' \\",
    "latin-1": "caf\udce9",
    "half a character": "\ud800",
    "list": parse("{1, [a = 2]}"),
    "itself": parse("[a = b; b = a; c = parent]"),
    "error": parse("1 / 0"),
}


@pytest.fixture(scope="module")
def _pools(tmp_path_factory):
    """The last is in use. One that has broken is replaced, so that one fault fails one test."""
    pools = []

    def healthy():
        if not pools or pools[-1].complaints():
            pools.append(PersonalPool(tmp_path_factory.mktemp("odd")))
            pools[-1].up(*KNOBS)
        return pools[-1]

    yield healthy
    for pool in pools:
        pool.down()


@pytest.fixture
def pool(_pools, folder):
    pool = _pools()
    pids = [pool.home.pid(role) for role in ROLES]
    yield pool
    assert pool.complaints() == []
    pool.empty_queue()
    assert still_runs_jobs(pool)
    assert [pool.home.pid(role) for role in ROLES] == pids


@pytest.mark.parametrize("kind", ODD_VALUES)
@pytest.mark.long
def test_an_odd_value_in_any_attribute_harms_only_its_own_job(pool, kind):
    settings = f"{TRANSFER}\nhold = true\nlog = log\noutput = out\njob_ad_information_attrs = QDate"
    job = submit_script(pool, "echo hello > file", settings, len(ATTRIBUTES))
    for proc, name in enumerate(ATTRIBUTES):
        with contextlib.suppress(KunturError):  # refusing it does no harm either
            pool.api.edit(f"{job}.{proc}", {name: ODD_VALUES[kind]})
    pool.api.act("release", job)

    def busy():
        return list(pool.api.query(job, constraint="JobStatus <= 2 && DeferralTime =?= undefined"))

    def has_settled(ad):
        return pool.api.wait(f"{job}.{ad['ProcId']}", timeout=0).settled

    until(lambda: all(map(has_settled, busy())), "the jobs to settle", timeout=20)
    ads = [*pool.api.query(job), *pool.api.history(job)]
    assert {ad["ProcId"] for ad in ads} == set(range(len(ATTRIBUTES)))
    assert len(list(pool.api.events(job, follow=False))) > len(ATTRIBUTES)


@pytest.mark.parametrize("kind", ["nul", "lines", "latin-1", "half a character"])
def test_odd_text_as_a_reason_or_an_attributes_name_is_taken_or_refused(pool, kind):
    text = ODD_VALUES[kind]
    job = submit_script(pool, "", "requirements = false\nlog = log")

    held, _ = request(
        pool, "POST", "/jobs/act", {"jobs": [f"{job}"], "action": "hold", "reason": text}
    )
    edited, _ = request(pool, "POST", "/jobs/edit", {"jobs": [f"{job}"], "attributes": {text: 1}})

    assert {held, edited} <= {200, 400}
    pool.api.act("remove", job)
    assert pool.finish(job)["JobStatus"] == 3
    assert Path("log").read_bytes().count(b"\n...\n") == 2 + (held == 200)


def test_bytes_that_are_not_utf_8_are_spelled_out_in_the_event_log(pool):
    job = submit_script(pool, "", "requirements = false\nlog = log")

    pool.api.act("hold", job, reason=ODD_VALUES["latin-1"])

    assert r"caf\xe9" in Path("log").read_text()


@pytest.mark.parametrize("command", ["requirements", "periodic_hold", "on_exit_remove"])
def test_a_runaway_expression_holds_its_jobs_and_says_why(pool, command):
    script = "sleep 60" if command == "periodic_hold" else ""
    job = submit_script(pool, script, f"{command} = {RUNAWAY}", count=20)

    assert still_runs_jobs(pool)
    assert pool.api.wait(job, timeout=30).held == 20
    assert "cannot be evaluated" in pool.ad(job)["HoldReason"]


@pytest.mark.parametrize("command", ["requirements", "rank", "+NiceUser", "+TransferOutputRemaps"])
def test_a_runaway_expression_is_paid_for_once_and_not_for_each_job(pool, command):
    runaway = RUNAWAY.replace('!")', '!") || ProcId < 0')
    job = submit_script(pool, "", f"{TRANSFER}\n{command} = {runaway}", count=100)

    assert pool.api.wait(job, timeout=20).settled


def test_a_runaway_constraint_is_refused_and_changes_nothing(pool):
    job = submit_script(pool, "", "hold = true", count=50)

    with pytest.raises(KunturError, match=r"regular expression|regexp"):
        list(pool.api.query(constraint=RUNAWAY))
    with pytest.raises(KunturError, match=r"regular expression|regexp"):
        pool.api.act("remove", constraint=f"ProcId < 10 || {RUNAWAY}")

    assert pool.api.wait(job).held == 50


def test_a_job_that_refers_to_itself_waits_and_says_why(pool):
    job = submit_script(pool, "", "+A = B\n+B = A\nrequirements = A\nperiodic_remove = B")

    progress = pool.api.wait(job, timeout=30)

    assert progress.unmatchable == 1
    assert "A is undefined" in progress.obstacles[0]


def test_a_job_finishes_though_its_event_logs_folder_has_gone(pool):
    gate = Gate()
    Path("logs").mkdir()
    job = submit_script(pool, gate.script, "log = logs/log")
    gate.wait_for()

    shutil.rmtree("logs")
    gate.open()

    assert pool.finish(job)["ExitCode"] == 0


def test_a_waiting_job_whose_event_log_cannot_be_written_is_held(pool):
    Path("logs").mkdir()
    job = submit_script(pool, "", "log = logs/log\nhold = true\nrequirements = false")

    shutil.rmtree("logs")
    pool.api.act("release", job)

    until(lambda: pool.ad(job).get("HoldReasonCode") == 22, "the hold")
    assert "logs/log: No such file" in pool.ad(job)["HoldReason"]


def test_jobs_run_though_the_folder_for_sandboxes_was_deleted(pool):
    until(lambda: not sandboxes(pool), "earlier sandboxes to be deleted")

    (pool.home.path / "execute").rmdir()

    try:
        assert still_runs_jobs(pool)
    finally:
        (pool.home.path / "execute").mkdir(exist_ok=True)


def lines(*messages):
    return b"".join(json.dumps(message).encode() + b"\n" for message in messages)


ALL = {"constraint": "true"}
CLUSTER, JOBS, END = {"type": "cluster", "ad": {}}, {"type": "jobs", "ads": [{}]}, {"type": "end"}
BAD_REQUESTS = {
    "not JSON": ("POST", "/jobs/search", b"\xff{"),
    "nested deeply": ("POST", "/jobs/search", b'{"jobs":' + b"[" * 100_000),
    "too large": ("POST", "/jobs/search", b" " * (17 * 2**20)),
    "unknown field": ("POST", "/jobs/act", {"action": "remove", "job": ["1"]}),
    "unknown action": ("POST", "/jobs/act", {"action": "shred", **ALL}),
    "no selection": ("POST", "/jobs/act", {"action": "remove"}),
    "huge subcode": ("POST", "/jobs/act", {"action": "hold", "subcode": 10**30, **ALL}),
    "bad id": ("POST", "/jobs/wait", {"jobs": ["1.x"]}),
    "huge id": ("GET", f"/jobs/{10**30}/tickets", b""),
    "NaN for a timeout": ("POST", "/events/search", {"after": 2**62, "timeout": float("nan")}),
    "bad constraint": ("POST", "/history/search", {"constraint": "1 +"}),
    "deep constraint": ("POST", "/jobs/search", {"constraint": "(" * 100_000}),
    "bad expression": ("POST", "/jobs/edit", {"attributes": {"A": {"expr": "1 +"}}, **ALL}),
    "no expression": ("POST", "/jobs/edit", {"attributes": {"A": {}}, **ALL}),
    "huge integer": ("POST", "/jobs/edit", {"attributes": {"A": 10**30}, **ALL}),
    "immutable": ("POST", "/jobs/edit", {"attributes": {"owner": "other"}, **ALL}),
    "unknown route": ("GET", "/nothing", b""),
    "wrong method": ("GET", "/jobs/act", b""),
    "empty submission": ("PUT", "/submissions/abcdefgh", b""),
    "jobs without cluster": ("PUT", "/submissions/abcdefgh", lines(JOBS, END)),
    "unreserved": ("PUT", "/submissions/abcdefgh", lines(CLUSTER | {"id": 10**9}, JOBS, END)),
    "endless line": ("PUT", "/submissions/abcdefgh", b" " * (17 * 2**20)),
}


@pytest.mark.parametrize("kind", BAD_REQUESTS)
def test_a_bad_request_is_refused_with_its_cause(pool, kind):
    status, problem = request(pool, *BAD_REQUESTS[kind])

    assert 400 <= status < 500
    assert 0 < len(problem["cause"]) < 1000
    assert list(pool.api.query()) == []
