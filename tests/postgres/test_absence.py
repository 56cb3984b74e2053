"""While the database is away or silent, and when its answer to a commit is lost."""

import contextlib
import signal
import socket
import threading
from pathlib import Path

import psutil
import pytest
from sqlalchemy.exc import DBAPIError
from support.databases import open_store
from support.pools import program, until

from kuntur.errors import PoolError
from kuntur.scheduler.changes import Changes
from kuntur.server.startup.tenure import ContestedTenure, Seat

SOCKET = ".s.PGSQL.5432"


def test_jobs_run_on_and_a_submit_fails_clearly(own_postgresql, own_pool):
    own_pool.up(f"DATABASE_URL={own_postgresql.url('pool')}")
    program("job.sh", "echo ran >> runs; until [ -e go ]; do sleep 0.05; done; touch ended")
    job = own_pool.submit("executable = job.sh\nlog = log\nqueue")
    until(lambda: own_pool.ad(job)["JobStatus"] == 2)
    Path("late.sub").write_text("executable = /bin/true\nqueue\n")

    own_postgresql.stop()
    Path("go").touch()
    refused = own_pool.run("kuntur", "submit", "late.sub", check=False)

    assert refused.returncode and "cannot reach the PostgreSQL database" in refused.stderr
    assert "Nothing was changed" in refused.stderr
    assert "when PostgreSQL is back" in own_pool.run("kuntur", "backup", "b", check=False).stderr
    assert Path("ended").exists() and "Job terminated" not in Path("log").read_text()
    own_postgresql.start()
    assert own_pool.finish(job)["ExitCode"] == 0
    assert Path("runs").read_text() == "ran\n" and Path("log").read_text().count("terminated.") == 1
    assert [ad["ClusterId"] for ad in own_pool.api.history()] == [job]
    assert "Traceback" not in (own_pool.home.path / "log/server.log").read_text()


def test_a_silent_database_is_given_up_on(own_postgresql, own_pool):
    own_pool.up(f"DATABASE_URL={own_postgresql.url('pool')}")
    job = own_pool.submit("executable = /bin/true\nhold = true\nqueue")
    processes = [main := psutil.Process(own_postgresql.pid), *main.children()]

    try:
        for process in processes:
            process.send_signal(signal.SIGSTOP)
        with pytest.raises(PoolError, match="cannot reach the PostgreSQL"):
            own_pool.api.act("release", job)
        assert own_pool.api.slots()
    finally:
        for process in processes:
            process.send_signal(signal.SIGCONT)

    own_pool.api.act("release", job)
    assert own_pool.finish(job)["NumJobStarts"] == 1


class Middleman:
    """Passes connections on to PostgreSQL, and can lose the answer to the next COMMIT."""

    def __init__(self, folder, postgresql):
        self.loses_next = False
        self._target = str(postgresql.folder / SOCKET)
        self.listener = socket.create_server(str(folder / SOCKET), family=socket.AF_UNIX)
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while client := self.listener.accept()[0]:
                (server := socket.socket(socket.AF_UNIX)).connect(self._target)
                for ends in ((client, server, False), (server, client, True)):
                    threading.Thread(target=self._pour, args=ends, daemon=True).start()

    def _pour(self, source, target, is_answer):
        with contextlib.suppress(OSError):
            while data := source.recv(2**16):
                if is_answer and self.loses_next and b"COMMIT\0" in data:
                    self.loses_next = False
                    break
                target.sendall(data)
        for end in (source, target):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


def test_nothing_is_doubled_when_a_commits_answer_is_lost(postgresql, own_pool, open_folder):
    (place := open_folder / f"middleman{id(own_pool)}").mkdir()
    middleman = Middleman(place, postgresql)
    program("mail", f"echo sent >> {Path.cwd()}/mails")
    url = postgresql.url(place, host=place)
    own_pool.up(f"DATABASE_URL={url}", f"MAIL={Path.cwd()}/mail")
    text = "executable = /bin/true\nlog = log\nnotification = Complete\nnotify_user = a@b.test\n"

    for _ in range(12):
        middleman.loses_next = True
        cluster = own_pool.submit(f"{text}queue 3")
        assert not middleman.loses_next
        middleman.loses_next = True
        assert own_pool.api.wait(cluster, timeout=60).succeeded == 3

    until(lambda: postgresql.ask("SELECT count(*) FROM letters", url) == [(0,)], "the mail")
    numbers = [line[:3] for line in Path("log").read_text().splitlines() if line[3:5] == " ("]
    assert [numbers.count(each) for each in ("000", "001", "005")] == [36] * 3
    assert len(list(own_pool.api.history())) == len(Path("mails").read_text().split()) == 36
    own_pool.down()
    middleman.listener.close()


def test_a_write_of_an_earlier_epoch_is_refused(postgresql, tmp_path):
    url, ousted = postgresql.url(tmp_path), []
    with contextlib.closing(open_store(tmp_path, url, ousted.append)) as store:
        postgresql.ask("UPDATE pool SET epoch = 7", url)

        with pytest.raises(DBAPIError):
            store.commit(Changes(records={("note", "stale"): b"1"}))

        assert until(lambda: ousted)[0] == 7
        assert postgresql.ask("SELECT * FROM records", url) == []


class Lock:
    is_won = False

    def is_surely_won(self):
        return self.is_won


def test_leases_are_renewed_only_while_the_spool_or_the_database_says_so(tmp_path):
    lock = Lock()
    tenure = ContestedTenure(tmp_path, Seat("pool", 1), lock)
    assert tenure.holds()

    (tmp_path / "active").unlink()
    until(lambda: not tenure.holds())
    lock.is_won = True

    assert tenure.holds() and (tmp_path / "active").exists()
