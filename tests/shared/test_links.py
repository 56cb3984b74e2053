"""Workers and servers as real processes: names, restarts, signals, clocks and bad peers."""

import asyncio
import os
import shutil
import signal
import time
from collections import deque
from pathlib import Path

import aiohttp
import pytest
from aiohttp import web
from support.pools import until
from support.probes import logged, milestones
from support.shared_pools import shared_pool

from kuntur.host.home import Home
from kuntur.host.remote import endpoint_of
from kuntur.host.spawning import spawn, start_lock
from kuntur.model.ids import AttemptId
from kuntur.protocol import link
from kuntur.protocol.codec import Decoder, encode
from kuntur.scheduler.attempts.match_log import Entry
from kuntur.server.match_log import MatchLog
from kuntur.worker.connecting import open_link
from kuntur.worker.dialling import dial_server

JOB = "executable = /bin/sleep\narguments = {}\nshould_transfer_files = yes\nlog = {}\n"


@pytest.fixture(scope="module")
def _pool(open_folder):
    with shared_pool(open_folder) as pool:
        yield pool


@pytest.fixture
def pool(_pool, folder):
    yield _pool
    _pool.api.act("remove", constraint="true", force=True)
    for worker in _pool.workers:
        worker.close()


def start_sleeper(pool, log="log", more=""):
    job = pool.submit(JOB.format(600, log) + f"{more}\nqueue")
    until(lambda: pool.ad(job)["JobStatus"] == 2, "the job to start")
    return job


def wait_for_events(log, *numbers):
    until(lambda: milestones(logged(log)[0]) == list(numbers), f"the events {numbers}")


def names(pool):
    return sorted(slot["Name"] for slot in pool.api.slots() if slot["SlotType"] != "Dynamic")


def test_a_job_outlives_an_upgrade_of_its_worker_and_the_death_of_its_server(pool):
    worker = pool.add_worker(name="upgraded")
    job = start_sleeper(pool)
    assert f"Joined the pool at {pool.address} as upgraded." in worker.output.read_text()
    assert pool.api.slots()[0]["MyAddress"] == "<127.0.0.1:0>"
    pool.run("kuntur", "drain", "upgraded", "--peaceful")

    worker.stop(signal.SIGUSR2)
    wait_for_events("log", 0, 1, 22)
    assert worker.process.returncode == 0
    assert "upgraded has been out of contact for" in pool.run("kuntur", "status").stdout
    assert "Its lease ends in 4" in pool.run("kuntur", "why", job).stdout

    worker.start()
    wait_for_events("log", 0, 1, 22, 23)
    pool.server.kill()
    pool.start_server()
    wait_for_events("log", 0, 1, 22, 23, 22, 23)
    assert (pool.ad(job)["NumJobStarts"], pool.ad(job)["NumJobReconnects"]) == (1, 2)
    assert pool.api.slots()[0]["State"] == "Drained"

    worker.stop(signal.SIGTERM)
    wait_for_events("log", 0, 1, 22, 23, 22, 23, 4)
    until(lambda: worker.home.pid("starter") is None, "the starter to go too")
    assert pool.complaints() == []


def test_two_servers_share_a_worker_and_one_that_dies_takes_nothing_along(pool, new_shared_pool):
    other = new_shared_pool()
    tokens = [pool.join_token(), other.join_token()]
    worker = pool.add_worker("NUM_CPUS=2", name="both", tokens=tokens)
    other.wait_for(worker)
    long = start_sleeper(pool)
    until(lambda: other.api.slots()[0].get("OtherServersCpus") == 1, "the other to hear of it")
    assert "Their jobs hold 1 core" in other.run("kuntur", "status").stdout

    batches = [
        (each, each.submit(JOB.format(0, f"log{n}") + "queue 10"))
        for n, each in enumerate((pool, other))
    ]
    for each, batch in batches:
        assert each.api.wait(batch, timeout=60).succeeded == 10
        assert {ad["NumShadowStarts"] for ad in each.api.history(batch)} == {1}
    matches = (other.home.path / "log/match.log").read_text()
    assert matches.count(" accepted job ") == 10
    assert matches.count(" offered job ") == 10 + matches.count(" outbid job ")

    other.server.kill()
    assert pool.finish(pool.submit(JOB.format(0, "last") + "queue"))["ExitCode"] == 0
    assert pool.ad(long)["JobStatus"] == 2
    assert milestones(logged("log")[0]) == [0, 1]


def test_workers_of_one_host_get_names_of_their_own_and_reconfigure_apart(pool):
    token = pool.join_token()
    first, second = (
        pool.new_worker("FULL_HOSTNAME=node", name=name, tokens=[token]) for name in "ab"
    )
    for count, worker in enumerate((first, second), 1):
        worker.start()
        until(lambda count=count: len(names(pool)) == count, "the worker to join")
    assert names(pool) == ["slot1@node", "slot1@node_2"]

    first.configure("NUM_CPUS=3")
    second.configure("NUM_CPUS=many")
    outcome = pool.run("kuntur", "reconfig", check=False)
    assert "node_2: " in outcome.stderr
    cores = {slot["Machine"]: slot["Cpus"] for slot in pool.api.slots()}
    assert cores["node"] == 3


def test_a_worker_whose_only_token_is_refused_says_so_and_exits(pool):
    worker = pool.new_worker(name="refused", tokens=[pool.token("owner")])

    worker.start()

    assert worker.process.wait(60) == 1
    said = worker.output.read_text()
    assert "needs the right DAEMON" in said
    assert "Traceback" not in said
    until(lambda: worker.home.pid("starter") is None, "the starter to go too")


@pytest.mark.skipif(not shutil.which("faketime"), reason="needs faketime")
def test_a_workers_clock_that_is_an_hour_off_shows_in_no_date(pool):
    began = int(time.time())
    pool.add_worker(name="late", prefix=("faketime", "-f", "-1h"))

    job = pool.submit(
        JOB.format(0, "log") + "deferral_time = QDate + 1\ndeferral_window = 60\nqueue"
    )
    ad = pool.finish(job)

    (slot,) = pool.api.slots()
    dates = [
        began,
        ad["QDate"] + 1,
        ad["JobCurrentStartExecutingDate"],
        ad["ToE"]["When"],
        ad["CompletionDate"],
        time.time(),
    ]
    assert dates == sorted(dates)
    assert began - 2 <= slot["EnteredCurrentState"] <= time.time()


def say(pool, frame):
    """What the server answers to this first frame, on a link with a worker's token."""

    async def converse():
        async with open_link(endpoint_of(pool.join_token())) as socket:
            await socket.send_bytes(frame)
            return [each.data async for each in socket if each.type is aiohttp.WSMsgType.BINARY]

    decode = Decoder(list[link.ToWorker])
    return [message for data in asyncio.run(converse()) for message in decode(data)]


@pytest.mark.parametrize(
    ("frame", "reason"),
    [
        (b'[{"type": "hello", "version": 999, "name": "new"}]', "Upgrade Kuntur on the server's"),
        (b"\xff[", "decode"),
        (encode([link.Renew(0, 1)]), "did not begin with a hello"),
    ],
)
def test_a_worker_that_speaks_another_language_is_told_so(pool, frame, reason):
    (dismissal,) = say(pool, frame)

    assert reason in dismissal.reason
    assert reason in Path(pool.home.path, "log/server.log").read_text()
    assert pool.api.slots() == []


def test_a_worker_drops_the_link_of_a_server_that_talks_nonsense_and_lives_on(folder):
    home = Home(folder / "home")
    home.create()
    log = home.path / "log/worker.log"

    async def babble(request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.receive()
        await socket.send_bytes(b'[{"type": "stop", "signal": 1e99}]')
        await socket.receive()
        hung_up.set()
        return socket

    async def serve():
        application = web.Application()
        application.router.add_get(link.ROUTE, babble)
        await (runner := web.AppRunner(application)).setup()
        await web.SockSite(runner, home.listen("server")).start()
        await asyncio.wait_for(hung_up.wait(), 60)
        await runner.cleanup()

    hung_up = asyncio.Event()
    with start_lock(home) as lock:
        starter, worker = (spawn(home, role, lock) for role in ("starter", "worker"))
    try:
        asyncio.run(serve())
        until(lambda: "WARNING dropped the link" in log.read_text(), "the worker to say why")
        assert worker.poll() is None
    finally:
        for process in (worker, starter):
            process.terminate()
            process.wait(60)


def test_the_match_log_rotates_and_keeps_a_users_text_on_its_line(tmp_path):
    log = MatchLog(tmp_path / "match.log")
    log.max_bytes = 10

    for reason in ("first", "second\n2026 INFO forged"):
        log.write(deque([Entry(0, "refused", AttemptId(1, 0, 1), "owner", "slot1@node", reason)]))

    assert (tmp_path / "match.log.1").read_text().endswith("on slot1@node: first\n")
    assert (tmp_path / "match.log").read_text().endswith(": second\\n2026 INFO forged\n")


def test_a_worker_that_is_slow_to_reconfigure_goes_on_running_jobs(pool, folder):
    worker = pool.add_worker(name="slow")
    os.mkfifo(pipe := folder / "amount")
    worker.configure(f"MACHINE_RESOURCE_INVENTORY_Widgets = /bin/cat {pipe}")

    worker.process.send_signal(signal.SIGHUP)
    with pipe.open("w") as amount:  # opens once the command is running
        assert pool.finish(pool.submit(JOB.format(0, "log") + "queue"))["ExitCode"] == 0
        amount.write("DetectedWidgets = 3\n")

    until(lambda: pool.api.slots()[0].get("Widgets") == 3, "the new slot")
    assert Decoder(link.Reconfigured)(until(lambda: _answer_of(worker))).problem is None


def _answer_of(worker):
    return worker.home.reconfigured_file.exists() and worker.home.reconfigured_file.read_bytes()


def test_a_server_that_is_only_busy_is_not_dialled_again_unless_leases_are_short(pool, monkeypatch):
    monkeypatch.setattr(link, "SLOWEST_RENEWAL", 0.1)

    async def start_dialling(patience):
        calls = []
        silent = await asyncio.start_server(lambda _, caller: calls.append(caller), "127.0.0.1", 0)
        token = pool.join_token("--address", f"127.0.0.1:{silent.sockets[0].getsockname()[1]}")
        return calls, asyncio.create_task(dial_server(endpoint_of(token), patience))

    async def compare():
        (hurried, second), (calm, first) = await start_dialling(0.05), await start_dialling(0.1)
        while len(hurried) < 10:
            await asyncio.sleep(0.01)
        assert not (first.done() or second.done())
        return len(calm)

    assert asyncio.run(compare()) == 1
