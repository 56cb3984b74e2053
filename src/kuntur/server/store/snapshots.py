"""Copy the live database, and take up such a copy in its place.

A copy is unpacked under a name of its own, and the next server adopts it. So it never meets the
journal of the database that it replaces, and that server knows that time has gone back.
"""

import logging
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from kuntur.errors import PoolError
from kuntur.host.home import sync_folder
from kuntur.protocol.backups import QUEUE_MEMBER

RESTORED_FILE = Path(QUEUE_MEMBER).name
_PAGES_AT_ONCE = 256
_SIDE_FILES = ("-wal", "-shm", "-journal", "")
# What a pool may have handed out since the copy was made: at once, and in each second.
_LEAPS = {"next_cluster": (100_000, 10), "epoch": (1000, 1), "last_seq": (10**7, 10**5)}


def copy_database(live: sqlite3.Connection, path: Path, target: Path, *, has_wal: bool) -> None:
    """For a thread. Raises sqlite3.Error."""
    with closing(sqlite3.connect(target, isolation_level=None)) as copy:
        copy.execute("PRAGMA journal_mode=OFF")
        copy.execute("PRAGMA synchronous=OFF")
        if has_wal:
            with closing(sqlite3.connect(path)) as reader:
                reader.backup(copy)
        else:
            # Here a reader would lock the server out. Its own connection copies between commits,
            # and passes on what those change.
            live.backup(copy, pages=_PAGES_AT_ONCE, sleep=0.005)
        copy.execute("PRAGMA journal_mode=OFF")
        mark_as_backup(copy)


def mark_as_backup(copy: sqlite3.Connection) -> None:
    copy.execute("CREATE TABLE backup AS SELECT ? AS made_at", (time.time(),))


def adopt_restored(path: Path) -> None:
    """If a backup was unpacked beside the database. It can be cut short at any point."""
    restored = path.with_name(RESTORED_FILE)
    if not restored.exists():
        return
    try:
        with closing(sqlite3.connect(restored, isolation_level=None)) as copy:
            (verdict,) = copy.execute("PRAGMA quick_check(1)").fetchone()
            if verdict != "ok":
                raise sqlite3.DatabaseError(verdict)
            if copy.execute("SELECT 1 FROM sqlite_master WHERE name = 'backup'").fetchone():
                _leap(copy)
            (next_cluster,) = copy.execute("SELECT next_cluster FROM pool").fetchone()
    except sqlite3.Error as error:
        raise PoolError(
            f"cannot restore the queue from {restored}: {error}",
            remedy="Unpack the backup again, on a disk with room. Or delete that file, to go on "
            "with the queue that was here.",
        ) from None
    label = time.strftime("%Y%m%d-%H%M%S")
    for ending in _SIDE_FILES:
        if (old := path.with_name(path.name + ending)).exists():
            old.rename(path.with_name(f"queue.replaced-{label}.db{ending}"))
    restored.rename(path)
    sync_folder(path.parent)
    logging.info("restored the queue from a backup; new clusters begin at %s", next_cluster)


def _leap(copy: sqlite3.Connection) -> None:
    """Ids from after the backup live on in event logs, workers and scripts, so none is reused."""
    copy.execute("BEGIN")
    (made_at,) = copy.execute("SELECT made_at FROM backup").fetchone()
    age = max(int(time.time() - made_at), 0)
    copy.execute(
        "UPDATE pool SET last_seq = max(last_seq, (SELECT ifnull(max(seq), 0) FROM events))"
    )
    for name, (at_once, each_second) in _LEAPS.items():
        copy.execute(f"UPDATE pool SET {name} = {name} + ?", (at_once + each_second * age,))
    copy.execute("DELETE FROM letters")  # the earlier server went on to send them
    copy.execute("DROP TABLE backup")
    copy.execute("COMMIT")
