"""Backups: taken while the pool runs, and restored whole or not at all."""

import shutil
import sqlite3
import subprocess
import threading
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import update
from support.pools import until

import kuntur
from kuntur.errors import PoolError
from kuntur.server.store import Store, schema, sqlite
from kuntur.server.store.sqlite import Sqlite

SLEEP = "executable = /bin/sleep\narguments = 600\nlog = log\n"


@pytest.mark.usefixtures("only_sqlite")
def test_a_pool_goes_on_from_its_backup(new_shared_pool):
    pool = new_shared_pool()
    worker = pool.add_worker()
    ended, running = pool.submit("executable = /bin/true\nqueue"), pool.submit(f"{SLEEP}queue")
    held = pool.submit(f"{SLEEP}hold = true\nqueue")
    pool.finish(ended)
    until(lambda: pool.ad(running)["JobStatus"] == 2)
    user, administrator = pool.token("ana"), pool.token("ops", "--rights", "ADMINISTRATOR")

    def back_up(token, *options):
        environ = pool.environ | {"KUNTUR_TOKEN": token}
        return pool.run("kuntur", "backup", "pool.tar", *options, env=environ, check=False)

    assert "ADMINISTRATOR" in back_up(user).stderr
    assert sorted(path.name for path in Path().iterdir()) == ["log"]
    assert back_up(administrator).returncode == 0
    assert Path("pool.tar").stat().st_mode & 0o777 == 0o600
    assert "--force" in back_up(administrator).stderr

    pool.api.act("release", held)
    forgotten = pool.submit(f"{SLEEP}queue")
    until(lambda: [pool.ad(job)["JobStatus"] for job in (held, forgotten)] == [2, 2])
    pool.server.kill()
    for folder in ("spool", "tls"):
        shutil.rmtree(pool.home.path / folder)
    pool.home.shared_marker.unlink()
    subprocess.run(["tar", "-xf", "pool.tar", "-C", pool.home.path], check=True)
    assert "is not running" in pool.run("kuntur", "q", check=False).stderr
    pool.server.arguments = ["server"]
    pool.start_server()
    pool.api.act("release", held)
    pool.wait_for(worker)

    assert [ad["ClusterId"] for ad in kuntur.connect(token=administrator).history()] == [ended]
    until(lambda: pool.ad(held)["JobStatus"] == 2, "the held job to run again")
    assert pool.submit("executable = /bin/true\nhold = true\nqueue") > forgotten
    until(lambda: len([slot for slot in pool.api.slots() if slot["State"] == "Claimed"]) == 2)
    assert (pool.ad(running)["JobStatus"], pool.ad(running)["NumJobStarts"]) == (2, 1)
    pool.api.act("remove", constraint="true")
    pool.api.wait(timeout=60)
    lines = Path("log").read_text().splitlines()
    ours = [line[:3] for line in lines if line[4:].startswith(f"({running:03}.000.")]
    assert [ours.count(number) for number in ("000", "001", "009")] == [1, 1, 1]
    assert pool.complaints() == []


@pytest.mark.parametrize("file_system", ["ext4", "nfs"])
def test_a_copy_is_of_one_moment_while_commits_go_on(tmp_path, monkeypatch, file_system):
    monkeypatch.setattr(sqlite, "_file_system", lambda _: file_system)
    store = Store(Sqlite(tmp_path / "queue.db"))
    rows = [{"kind": "bulk", "key": str(key), "data": bytes(50_000)} for key in range(100)]
    store.database.write(lambda connection: connection.execute(schema.records.insert(), rows))
    copying = threading.Thread(target=store.database.copier(), args=[tmp_path / "copy"])

    copying.start()
    for number in range(10_000):
        data = b"%50000d" % number
        both = schema.records.c.key.in_(["0", "99"])
        store.database.change(update(schema.records).where(both).values(data=data))
        copying.join(0.001)
        if not copying.is_alive():
            break
    store.close()

    with closing(sqlite3.connect(tmp_path / "copy")) as copy:
        assert copy.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        kept = copy.execute("SELECT data FROM records WHERE key IN ('0', '99')").fetchall()
    assert kept[0] == kept[1]


def test_a_backup_that_was_cut_short_replaces_nothing(tmp_path):
    store = Store(Sqlite(tmp_path / "queue.db"))
    store.database.copier()(restored := tmp_path / "queue.restored")
    store.close()
    whole = restored.read_bytes()
    restored.write_bytes(whole[: len(whole) // 2])

    with pytest.raises(PoolError, match="Unpack the backup again"):
        Store(Sqlite(tmp_path / "queue.db"))
    assert not list(tmp_path.glob("queue.replaced*"))
    restored.write_bytes(whole)

    with closing(Store(Sqlite(tmp_path / "queue.db"))) as again:
        assert again.pool_id == store.pool_id
    assert len(list(tmp_path.glob("queue.replaced*"))) == 1
