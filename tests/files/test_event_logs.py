"""Events reach each owner's logs once, on a real store, whatever another owner's logs do."""

import asyncio
import contextlib
import errno
import random
import re
import threading

import pytest
from support.databases import open_store
from support.mounts import fill, small_disk

from kuntur.files.access import OWN
from kuntur.model import events
from kuntur.model.ids import JobId
from kuntur.model.rights import Right
from kuntur.scheduler.changes import Changes, EventLog
from kuntur.server.access.asker import ASKER
from kuntur.server.access.callers import Caller
from kuntur.server.event_logs import backlog, delivery, writer
from kuntur.server.event_logs.delivery import EventLogs


class Mount:
    """An owner's way to files, which can be made to hang or fail."""

    def __init__(self):
        self.answers = threading.Event()
        self.answers.set()
        self.error = None

    def open(self, *arguments):
        self.answers.wait()
        if self.error:
            raise OSError(self.error, "it is broken")
        return OWN.open(*arguments)


class Server:
    """As much of one as event logs need. The test is its clock."""

    def __init__(self, folder):
        self.store = open_store(folder / "spool")
        self.mounts = {"owner": Mount(), "stranger": Mount()}
        self.unwritable = {}
        self.logs = EventLogs(self.store, self.mounts.__getitem__, self.unwritable.__setitem__)
        self._watch = asyncio.create_task(self.logs.watch_writers())

    def emit(self, owner, path, *procs):
        logs = (EventLog(str(path), 0, owner),)
        submitted = [(events.Submitted(JobId(1, proc), 1e9, "<host>"), logs) for proc in procs]
        self.logs.add(self.store.commit(Changes(events=submitted)))

    async def answer(self, name):
        ASKER.set(Caller(name, "pool", frozenset([Right.WRITE]), is_local=True))
        await self.logs.written()

    async def tick_until(self, condition):
        async with asyncio.timeout(60):
            while not condition():
                assert not self._watch.done(), self._watch.exception()
                await self.logs.tick()
                await asyncio.sleep(0.001)

    def is_marked(self):
        return self.store.outbox.mark == self.store.last_seq

    def is_settled(self):
        return self.is_marked() and not self.store.outbox.debts()

    async def crash(self):
        for mount in self.mounts.values():
            mount.error = errno.EIO
            mount.answers.set()
        ASKER.set(None)
        await self.logs.written()  # a dead server's threads write no more
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        await asyncio.sleep(0)
        self.store.close()


def procs_in(path):
    with contextlib.suppress(FileNotFoundError):
        return [int(proc) for proc in re.findall(r"^000 \(001\.(\d+)", path.read_text(), re.M)]
    return []


@pytest.fixture(autouse=True)
def _small_limits(monkeypatch):
    monkeypatch.setattr(backlog, "PAGE", 3)
    monkeypatch.setattr(writer, "_RETRY_REST", 0)
    monkeypatch.setattr(delivery, "_SYNCS_OF_GRACE", 2)


def test_a_hung_log_keeps_neither_another_user_nor_the_mark_waiting(tmp_path):
    async def story():
        server = Server(tmp_path)
        server.mounts["owner"].answers.clear()
        server.emit("owner", tmp_path / "hung", *range(20))
        server.emit("stranger", tmp_path / "healthy", 0)

        async with asyncio.timeout(4):  # less than an answer waits for its own user's logs
            await server.answer("stranger")
        assert procs_in(tmp_path / "healthy") == [0]
        await server.tick_until(server.is_marked)
        server.emit("owner", tmp_path / "hung", *range(20, 40))
        await server.tick_until(server.is_marked)
        assert server.store.outbox.debts() == {("owner", f"{tmp_path}/hung"): 41}

        server.mounts["owner"].answers.set()
        await server.tick_until(server.is_settled)
        assert procs_in(tmp_path / "hung") == list(range(40))

    asyncio.run(story())


def test_two_users_of_one_path_each_have_only_their_own_rights(tmp_path):
    async def story():
        server = Server(tmp_path)
        server.mounts["stranger"].error = errno.EACCES
        for proc, owner in enumerate(["owner", "stranger", "owner"]):
            server.emit(owner, tmp_path / "log", proc)
        await server.tick_until(server.is_settled)

        assert procs_in(tmp_path / "log") == [0, 2]
        assert list(server.unwritable) == [JobId(1, 1)]
        assert server.logs.troubles({1}) == [
            f"The event log {tmp_path}/log lacks events: it is broken."
        ]

    asyncio.run(story())


def test_a_full_disk_is_told_of_and_costs_no_event_even_across_a_crash(tmp_path):
    async def story(disk):
        server = Server(tmp_path)
        server.emit("owner", disk / "log", 0)
        await server.answer("owner")
        ballast = fill(disk)
        server.emit("owner", disk / "log", *range(1, 200))
        await server.answer("owner")

        assert (disk / "log").read_text().endswith("\n...\n")
        assert "No space left on device" in server.unwritable[JobId(1, 199)]
        assert "No space left on device" in server.logs.troubles({1})[0]
        assert server.logs.troubles({2}) == []
        await server.tick_until(server.is_marked)
        await server.crash()
        server = Server(tmp_path)
        ballast.unlink()
        await server.tick_until(server.is_settled)

        assert procs_in(disk / "log") == list(range(200))
        assert server.logs.troubles({1}) == []

    with small_disk(tmp_path / "disk") as disk:
        asyncio.run(story(disk))


@pytest.mark.parametrize("seed", range(8))
def test_every_event_is_written_once_and_in_order_through_faults_and_crashes(tmp_path, seed):
    chance = random.Random(seed)
    expected = {
        (owner, tmp_path / f"{owner}{n}"): [] for owner in ("owner", "stranger") for n in "12"
    }

    async def story():
        server = Server(tmp_path)
        for _ in range(120):
            owner, path = log = chance.choice(list(expected))
            match chance.choices(["emit", "tick", "break", "mend", "crash"], [10, 8, 2, 2, 1])[0]:
                case "emit":  # in one second, so that many entries are the same text
                    procs = chance.choices(range(3), k=chance.randint(1, 5))
                    expected[log] += procs
                    server.emit(owner, path, *procs)
                case "tick":
                    await server.logs.tick()
                case "break":
                    server.mounts[owner].error = errno.EIO
                case "mend":
                    server.mounts[owner].error = None
                case "crash":
                    await server.crash()
                    server = Server(tmp_path)
            if chance.random() < 0.5:
                await server.answer(owner)
        for mount in server.mounts.values():
            mount.error = None
        await server.tick_until(server.is_settled)

    asyncio.run(story())

    assert {log: procs_in(log[1]) for log in expected} == expected
