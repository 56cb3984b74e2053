"""`condor_wait`. It reads only the event log, so it needs no pool and works on HTCondor's logs.

The log of spooled jobs does not grow by itself, so if one stays quiet, its events are fetched.

It differs from HTCondor's in one way. That one may say "All jobs done." in a pause between the jobs
of a cluster that makes them as they are needed; this one waits for the cluster's own last event.
That event can be long in coming, as with `leave_in_queue`, so a quiet log also ends the wait.
"""

import math
import os
import re
import sys
import time
from collections.abc import Iterator
from typing import BinaryIO

from kuntur.cli.condor.flags import WORD, Arguments, Flag, Syntax
from kuntur.cli.condor.launch import Failure, complain
from kuntur.formats.eventlog import LogEntry, LogReader

SYNTAX = Syntax(
    "condor_wait",
    "LOG [CLUSTER[.PROC]]",
    "Wait until the jobs in an event log have completed or been removed. Held jobs are waited for.",
    [
        Flag("wait", 1, "SECONDS", "then give up, with status 1; 0 reads the log once"),
        Flag("num", 1, "N", "wait only until N jobs have ended"),
        Flag("status", 1, "", "say when each job is submitted, starts and ends"),
        Flag("echo", 2, "", "print the jobs' events"),
        Flag("allevents", 3, "", "read on after the jobs have ended"),
        Flag("log", 1, "LOG", "the log, whatever its name looks like"),
    ],
    missing="debug event-id",
    examples=["sweep.log", "-wait 600 sweep.log 12.3", "-num 10 -status sweep.log"],
)

_SUBMITTED, _EXECUTING, _TERMINATED, _ABORTED = 0, 1, 5, 9
_CLUSTER_SUBMITTED, _CLUSTER_REMOVED = 35, 36
_NEWS = {_SUBMITTED: "submitted", _TERMINATED: "completed", _ABORTED: "aborted"}

_ANY = -1
_JOB = re.compile(r"\s*(-?\d{1,18})(?:\.(-?\d{1,18})(?:\.(-?\d{1,18}))?)?", re.ASCII)
_QUIET_CLUSTER_SECONDS = 3.0
_QUIET_LOG_SECONDS = 0.5
_READ_BYTES = 1 << 20
# Polling, as inotify misses what another host writes to a shared file system. A pause is a small
# share of the time since the last event, so a busy log is followed closely and a quiet one cheaply.
_PAUSE_SHARE, _SHORTEST_PAUSE, _LONGEST_PAUSE = 0.05, 0.004, 0.2


class _Tally:
    """What a log has said so far about the wanted cluster, proc and subproc."""

    def __init__(self, wanted: tuple[int, ...], arguments: Arguments) -> None:
        self.wanted = wanted
        self._echo, self._status = "echo" in arguments, "status" in arguments
        self._unfinished: set[tuple[int, ...]] = set()
        self._unfinished_siblings: set[tuple[int, ...]] = set()
        self._factories: set[int] = set()
        self.submitted = self.ended = 0

    def add(self, entry: LogEntry) -> None:
        key = (*entry.job, entry.attributes.get("Subproc", 0))
        if self.wanted[0] not in (_ANY, entry.job.cluster):
            return
        if entry.number == _CLUSTER_SUBMITTED:
            self._factories.add(entry.job.cluster)
        elif entry.number == _CLUSTER_REMOVED:
            self._factories.discard(entry.job.cluster)
        is_wanted = all(part in (_ANY, own) for part, own in zip(self.wanted, key, strict=True))
        unfinished = self._unfinished if is_wanted else self._unfinished_siblings
        if entry.number == _SUBMITTED:
            unfinished.add(key)
            self.submitted += is_wanted
        elif entry.number in (_TERMINATED, _ABORTED):
            unfinished.discard(key)
            self.ended += is_wanted
        if is_wanted:
            self._report(entry, key)

    def all_done(self, quiet_seconds: float) -> bool:
        if self._unfinished:
            return False
        if not self._factories or (self.wanted[1] != _ANY and self.ended):
            return True
        return quiet_seconds >= _QUIET_CLUSTER_SECONDS and not self._unfinished_siblings

    def open_clusters(self) -> set[int]:
        return self._factories | {key[0] for key in self._unfinished}

    def _report(self, entry: LogEntry, key: tuple[int, ...]) -> None:
        if self._echo:
            sys.stdout.write(entry.text)
        if self._status and entry.number in (_EXECUTING, *_NEWS):
            host = entry.attributes.get("ExecuteHost", "")
            print(".".join(map(str, key)), _NEWS.get(entry.number, f"executing on host {host}"))


def main(words: list[str]) -> int:
    arguments = _parse(words)
    operands = [*arguments.values("log")[-1:], *arguments.values(WORD)]
    if not operands:
        raise SYNTAX.misuse("no log was named")
    if len(operands) > 2:
        raise SYNTAX.misuse(f"Extra argument: {operands[2]}")
    enough: float | None = arguments.integer("num")
    seconds = _seconds(arguments)
    if enough is not None and enough < 1:
        raise SYNTAX.misuse("-num must be greater than zero")
    if "allevents" in arguments:
        if enough:
            raise SYNTAX.misuse("-allevents cannot be used with -num")
        enough, seconds = math.inf, seconds or 0
    tally = _Tally(_wanted(operands[1] if len(operands) > 1 else str(_ANY)), arguments)
    with _open(operands[0]) as log:
        return _wait(log, tally, enough, seconds)


def _wait(log: BinaryIO, tally: _Tally, enough: float | None, seconds: float | None) -> int:
    reader = LogReader()
    last_news = time.monotonic()
    deadline = math.inf if seconds is None else last_news + seconds
    # Until the end is first reached, a later line may still hold another submission.
    caught_up = has_fetched_last = False
    spooled = None
    while True:
        for entry in _new_entries(log, reader):
            tally.add(entry)
            last_news = time.monotonic()
            if enough and tally.ended >= enough:
                print(f"Specifed number of jobs ({enough}) done.")  # HTCondor's spelling
                return 0
            if caught_up and not enough and tally.all_done(quiet_seconds=0):
                break
        caught_up = True
        now = time.monotonic()
        if not enough and tally.all_done(math.inf if now >= deadline else now - last_news):
            print("All jobs done.")
            return 0
        if seconds == 0:
            return 0
        is_last_look = now >= deadline and not has_fetched_last
        if is_last_look or now - last_news >= _QUIET_LOG_SECONDS:
            from kuntur.cli.condor.spooled_log import SpooledLog

            spooled = spooled or SpooledLog(log.name)
            spooled.refresh(tally.open_clusters, at_once=is_last_look)
        if is_last_look:
            has_fetched_last = True
            continue
        if now >= deadline:
            return _give_up(tally)
        _check_not_lost(log)
        sys.stdout.flush()
        time.sleep(min(max((now - last_news) * _PAUSE_SHARE, _SHORTEST_PAUSE), _LONGEST_PAUSE))


def _new_entries(log: BinaryIO, reader: LogReader) -> Iterator[LogEntry]:
    while data := log.read(_READ_BYTES):
        yield from reader.feed(data)


def _check_not_lost(log: BinaryIO) -> None:
    status = os.fstat(log.fileno())
    if log.seekable() and (status.st_size < log.tell() or not status.st_nlink):
        raise Failure(
            f"{log.name} was cut short or deleted while its jobs were awaited",
            remedy="`condor_q` shows whether they are still in the queue.",
        )


def _give_up(tally: _Tally) -> int:
    if tally.submitted:
        print("Time expired.")
    else:
        complain(
            f"This log does not mention {'any jobs' if tally.wanted[0] == _ANY else 'that job'}!"
        )
    return 1


def _parse(words: list[str]) -> Arguments:
    # After the log, `-1` stands for any job and is no flag.
    if words[-1:] == [str(_ANY)] and len(words) > 1 and not words[-2].startswith("-"):
        words = words[:-1]
    return SYNTAX.parse(words)


def _seconds(arguments: Arguments) -> float | None:
    if (given := arguments.last("wait")) is None:
        return None
    if not re.fullmatch(r"-?\d+(\.\d*)?", given.value, re.ASCII):
        raise SYNTAX.misuse(f"-wait needs a number of seconds, not {given.value!r}")
    return float(given.value)


def _wanted(job: str) -> tuple[int, ...]:
    if (found := _JOB.match(job)) is None:
        raise Failure(f"Couldn't understand job number: {job}", remedy="Give 12 or 12.3.")
    return tuple(int(part or _ANY) for part in found.groups())


def _open(path: str) -> BinaryIO:
    try:
        return open(path, "rb", buffering=0)
    except OSError as error:
        raise Failure(
            f"Couldn't open {path}: {error.strerror}",
            remedy="Name the file that `log` names in the submit file.",
        ) from None
