"""`condor_tail`. As in HTCondor it reads only a running job, and waits for an idle one to start."""

import contextlib
import os
import sys

from kuntur.cli.condor.addressing import POOL_FLAGS, check_pool
from kuntur.cli.condor.flags import WORD, Flag, Syntax
from kuntur.cli.condor.launch import Failure
from kuntur.cli.condor.selection import target_in
from kuntur.client.tailing import Tap
from kuntur.errors import PoolError
from kuntur.files.peeking import read_part
from kuntur.model.ids import JobId
from kuntur.model.jobs import Status
from kuntur.protocol.tailing import MAX_BYTES

SYNTAX = Syntax(
    "condor_tail",
    "CLUSTER[.PROC] [FILE]...",
    "Show the end of a running job's stdout, and of FILEs that its transfer_output_files lists.",
    [
        Flag("follow", 1, "", "go on until the job stops running"),
        Flag("stderr", 1, "", "show its stderr instead of its stdout"),
        Flag("no-stdout", 2, "", "leave out its stdout"),
        Flag("maxbytes", 1, "N", "show the last N bytes at most, of all together (default: 1024)"),
        Flag("auto-retry", 1, "", "wait for a held job too"),
        *POOL_FLAGS,
    ],
    missing="debug",
    examples=["12.3", "-follow -stderr 12.3", "-no-stdout -maxbytes 100000 12.3 progress.txt"],
)


def main(words: list[str]) -> int:
    arguments = SYNTAX.parse(words)
    if WORD not in arguments:
        raise SYNTAX.misuse("Job ID not specified.")
    word, *files = arguments.values(WORD)
    if (target := target_in(word)) is None:
        raise SYNTAX.misuse(f"Invalid Job ID: {word}")
    if (budget := arguments.integer("maxbytes")) is None:
        budget = 1024
    if budget < 0:
        raise SYNTAX.misuse(f"maxbytes ({budget}) is not valid")
    job = JobId(target.cluster, target.proc or 0)
    taps = [Tap(job, "stdout", file=file) for file in files]
    if "stderr" in arguments:
        taps.insert(0, Tap(job, "stderr"))
    elif "no-stdout" not in arguments:
        taps.insert(0, Tap(job, "stdout"))
    if not taps:
        raise SYNTAX.misuse("No file transfer specified.")
    check_pool(arguments)
    try:
        run = _await_start(taps[0], even_if_held="auto-retry" in arguments)
        _show(taps, run, budget, follow="follow" in arguments)
    except PoolError as error:
        raise Failure(f"Failed to peek at file from starter: {error}") from None
    return 0


def _await_start(tap: Tap, *, even_if_held: bool) -> int:
    """Returns the number of the run."""
    while not (run := tap.ask(0, 0, patient=False).run):
        ads = list(tap.pool.query(tap.job, attributes=["JobStatus"]))
        if not ads and not tap.pool.wait(tap.job, timeout=0).idle:
            raise Failure(
                f"No such job: {tap.job}", remedy="`kuntur tail` also shows jobs that have ended."
            )
        status = ads[0]["JobStatus"] if ads else Status.IDLE
        is_held = status == Status.HELD and not even_if_held
        if is_held or status in (Status.COMPLETED, Status.REMOVED):
            raise Failure(
                f"Job {tap.job} is not running.", remedy=f"`kuntur why {tap.job}` says why."
            )
        tap.pause()
    return run


def _show(taps: list[Tap], run: int, budget: int, *, follow: bool) -> None:
    offsets = []
    for tap in taps:
        size = tap.ask(0, 0, patient=follow).size
        start = max(size - budget, 0)
        offsets.append(_copy(tap, run, start, size, patient=follow))
        budget -= size - start
    while follow:
        taps[0].pause()
        for number, tap in enumerate(taps):
            output = tap.ask(0, 0, patient=True)
            if output.run != run:
                _finish(taps, run, offsets)
                return
            start = min(offsets[number], output.size)  # the job may have emptied the file
            offsets[number] = _copy(tap, run, start, output.size, patient=True)


def _copy(tap: Tap, run: int, start: int, end: int, *, patient: bool) -> int:
    """Returns how far it got."""
    while start < end:
        output = tap.ask(start, min(end - start, MAX_BYTES), patient=patient)
        if output.run != run or not output.data:
            break
        _write(output.data)
        start += len(output.data)
    return start


def _finish(taps: list[Tap], run: int, offsets: list[int]) -> None:
    """A job's last words are in its own file by now, if that came back and is within reach."""
    from kuntur.formats import job_files

    tap, offset = taps[0], offsets[0]
    name = "Out" if tap.stream == "stdout" else "Err"
    names = ["JobStatus", "NumJobStarts", *job_files.ATTRIBUTES]
    ads = [*tap.pool.query(tap.job, attributes=names), *tap.pool.history(tap.job, attributes=names)]
    if tap.file or not ads or ads[0].boolean("IsSpooled", False):
        return
    if (ads[0].get("JobStatus"), ads[0].get("NumJobStarts")) == (Status.COMPLETED, run):
        path = job_files.stream(ads[0], name) or os.devnull
        while True:
            data = b""
            with contextlib.suppress(OSError):
                data = read_part(path, offset, MAX_BYTES).data
            if not data:
                return
            _write(data)
            offset += len(data)


def _write(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
