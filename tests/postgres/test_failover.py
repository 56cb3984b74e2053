"""Two real servers on one database and one spool, with a worker and a user who know only one."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.pools import until
from support.raw_requests import dial, reply
from support.shared_pools import SharedPool, new_folder_in
from support.sweeps import Sweep

import kuntur


class Pair:
    def __init__(self, new_shared_pool, postgresql, open_folder):
        self.postgresql, self._open_folder = postgresql, open_folder
        spool = self.new_folder() / "spool"
        self.url = postgresql.url(spool)
        self.knobs = (f"DATABASE_URL={self.url}", f"SPOOL={spool}", "UID_DOMAIN=pool.test")
        self.first = new_shared_pool(*self.knobs)
        self.worker = self.first.add_worker("NUM_CPUS=8")
        self.user = kuntur.connect(self.new_folder(), token=self.first.token("ana"))
        self.second = new_shared_pool(*self.knobs)
        known = self.worker.home.path / "known-servers"
        until(lambda: known.exists() and any(known.iterdir()), "the worker to hear of the standby")
        self.user.slots()  # whose answer tells of it

    def new_folder(self):
        return new_folder_in(self._open_folder)

    def epoch(self):
        return self.postgresql.ask("SELECT epoch FROM pool", self.url)[0][0]

    def start_sweep(self):
        """Submitted on the standby's machine, and waited for from elsewhere."""
        self.sweep = Sweep(self.new_folder(), 1000)
        self.cluster = self.second.submit(self.sweep.text)
        self.sweep.wait_for(0.2)


@pytest.fixture
def pair(new_shared_pool, postgresql, open_folder):
    return Pair(new_shared_pool, postgresql, open_folder)


def test_each_job_runs_once_through_a_stop_a_kill_and_a_crash_of_postgresql(
    own_postgresql, new_shared_pool, open_folder
):
    pair = Pair(new_shared_pool, own_postgresql, open_folder)
    pair.start_sweep()
    old = pair.first.server.process

    old.send_signal(signal.SIGSTOP)
    try:
        until(lambda: pair.epoch() == 2, "the takeover")
        pair.sweep.wait_for(0.3)
    finally:
        old.send_signal(signal.SIGCONT)
    assert old.wait(30) == 1
    pair.second.server.kill()
    pair.first.start_server()
    pair.sweep.wait_for(0.6)
    own_postgresql.stop()
    own_postgresql.start()

    assert pair.user.wait(pair.cluster, timeout=120).settled and pair.epoch() == 3
    pair.sweep.check_each_ran_once(pair.first.api, pair.cluster)


@pytest.mark.long
def test_each_job_runs_once_through_the_kill_of_the_active_server(pair):
    assert "this one stands by" in pair.second.server.output.read_text()
    pair.start_sweep()

    pair.first.server.kill()
    assert pair.user.wait(pair.cluster, timeout=0).total == 1000 and pair.epoch() == 2
    pair.sweep.wait_for(0.5)
    pair.first.start_server()
    newer = kuntur.connect(pair.new_folder(), token=pair.second.token("ben"))
    pair.second.server.kill()

    assert newer.wait(pair.cluster, timeout=120).settled and pair.epoch() == 3
    pair.sweep.check_each_ran_once(pair.first.api, pair.cluster)
    assert pair.first.complaints() + pair.second.complaints() == []


@pytest.mark.long
def test_a_server_that_was_only_stopped_changes_nothing_when_it_wakes(pair):
    pair.start_sweep()
    old = pair.first.server.process

    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(pair.user.wait, pair.cluster, timeout=120)
        old.send_signal(signal.SIGSTOP)
        try:
            pair.sweep.wait_for(0.6)
        finally:
            old.send_signal(signal.SIGCONT)

        assert old.wait(30) == 1 and waiting.result().settled
    assert "another server has taken over" in pair.first.server.output.read_text()
    pair.sweep.check_each_ran_once(pair.second.api, pair.cluster)
    assert pair.second.complaints() == []


@pytest.mark.long
def test_each_job_runs_once_through_a_crash_of_postgresql(
    own_postgresql, new_shared_pool, open_folder
):
    pair = Pair(new_shared_pool, own_postgresql, open_folder)
    pair.start_sweep()

    for share in (0.4, 0.6):
        own_postgresql.stop()
        own_postgresql.start()
        pair.sweep.wait_for(share)

    pair.sweep.check_each_ran_once(pair.second.api, pair.cluster)


def test_users_of_the_standbys_machine_are_known_by_their_accounts(pair, two_users):
    user = two_users[0]
    user.write(user.home / "job.sub", "executable = /bin/true\nhold = true\nqueue\n")

    pair.second.run_as(user, "kuntur", "submit", "job.sub")

    assert [ad["User"] for ad in pair.first.api.query()] == [f"{user.name}@pool.test"]
    assert "ADMINISTRATOR" in pair.second.run_as(user, "kuntur", "drain", check=False).stderr
    with dial(pair.first) as stranger:
        stranger.sendall(b"GET /api/v1/slots HTTP/1.1\r\nHost: a\r\nKuntur-Relay: guess 0\r\n\r\n")
        assert reply(stranger)[0] == 401


def test_a_password_that_users_could_read_is_warned_of(new_shared_pool, postgresql, tmp_path):
    pool = new_shared_pool(f"DATABASE_URL={postgresql.url(tmp_path)}&password=hunter2")

    said = pool.server.output.read_text()
    assert "add ?passfile=FILE" in said and "hunter2" not in said


def test_a_standby_that_would_fail_at_the_takeover_says_so_at_once(
    new_shared_pool, postgresql, open_folder
):
    spool, other = new_folder_in(open_folder), new_folder_in(open_folder)
    knobs = (f"DATABASE_URL={postgresql.url(spool)}", f"SPOOL={spool}")
    new_shared_pool(*knobs, "UID_DOMAIN=one.test")
    standby = SharedPool(other, *knobs, "UID_DOMAIN=another.test")

    standby.server.start()

    assert standby.server.process.wait(60) == 1
    assert "Set UID_DOMAIN=one.test" in standby.server.output.read_text()
