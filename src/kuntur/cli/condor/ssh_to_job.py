"""`condor_ssh_to_job`."""

import re
import signal
import time
from collections import deque

from kuntur.cli.condor.addressing import POOL_FLAGS, check_pool
from kuntur.cli.condor.flags import WORD, Arguments, Flag, Syntax
from kuntur.cli.condor.launch import Failure, complain
from kuntur.client import shell
from kuntur.client.transport import Transport
from kuntur.errors import KunturError, PoolError
from kuntur.model.ids import JobId
from kuntur.protocol.shell import SOLE_NODE, Command, End, Opened

SYNTAX = Syntax(
    "condor_ssh_to_job",
    "CLUSTER[.PROC[.NODE]] [COMMAND]...",
    "Open a shell, or run a command, inside a running job of yours.",
    [
        Flag("auto-retry", 1, "", "wait for a job that is not running yet"),
        Flag("remove-on-interrupt", 1, "", "remove the job if this command is interrupted"),
        Flag("shells", 2, "A,B", "the shells to try, in place of $SHELL"),
        Flag("t", 1, "", "give the command a terminal"),
        Flag("T", 1, "", "give the shell no terminal"),
        Flag("x", 1, "", "forward no X11, as is always so"),
        *POOL_FLAGS,
    ],
    missing="debug ssh keygen-options proxy X",
    examples=["12.3", "12.3 ls -l", "-auto-retry 14.0.2 hostname"],
)

_MISUSE_STATUS = 2
_RETRY_SECONDS = 0.25, 5.0  # at first, and at most
_INTERRUPTS = (signal.SIGINT, signal.SIGHUP, signal.SIGTERM, signal.SIGQUIT)


class _Interrupted(BaseException):
    pass


def main(words: list[str]) -> int:
    try:
        arguments, job, node, line = _parse(deque(words))
    except KunturError as error:
        complain(error if isinstance(error, Failure) else f"{SYNTAX.name}: {error}")
        return _MISUSE_STATUS
    check_pool(arguments)
    terminal, shells = arguments.last("t", "T"), arguments.last("shells")
    command = shell.command_for(
        line,
        terminal=terminal.name == "t" if terminal else None,
        shells=shells.value.replace(",", " ").split() if shells else None,
        login=True,
    )
    transport = Transport.find()
    try:
        for number in _INTERRUPTS if "remove-on-interrupt" in arguments else ():
            signal.signal(number, _interrupt)
        end = _enter(transport, job, node, command, retry="auto-retry" in arguments)
    except _Interrupted as interrupt:
        from kuntur.cli.condor.act import remove

        caught = signal.Signals(interrupt.args[0])
        complain(f"Interrupted by signal {caught.value} ({caught.name}), removing job {job}...")
        remove([str(job)])
        return 1
    return shell.BROKEN_STATUS if end.code is None else end.code % 256


def _parse(words: deque[str]) -> tuple[Arguments, JobId, int | str, str | None]:
    """As ssh does, it also takes flags between the job and the command."""
    given, job = [], None
    flags = SYNTAX.scan(words)
    while words and (job is None or words[0].startswith("-")):
        if words[0] == "--":
            words.popleft()
            job = job or (words.popleft() if words else None)
            break
        if (item := next(flags)).name == WORD:
            job = item.value
        else:
            given.append(item)
    if job is None:
        raise Failure(f"ERROR: You must specify a job!\n\n{SYNTAX.help().rstrip()}")
    parts = re.fullmatch(r"(\d{1,9})(?:\.(\d{1,9})(?:\.(\d{1,9}))?)?", job, re.ASCII)
    if parts is None:
        raise Failure(f"Invalid job id: {job}")
    node = SOLE_NODE if parts[3] is None else int(parts[3])
    return Arguments(given), JobId(int(parts[1]), int(parts[2] or 0)), node, " ".join(words) or None


def _interrupt(number: int, _frame: object) -> None:
    for each in _INTERRUPTS:
        signal.signal(each, signal.SIG_IGN)
    raise _Interrupted(number)


def _enter(
    transport: Transport, job: JobId, node: int | str, command: Command, *, retry: bool
) -> End:
    hosts = []

    def greet(opened: Opened) -> None:
        hosts.append(opened.slot.rpartition("@")[2])
        if command.line is None:
            print(f"Welcome to {opened.slot}!")
            print(f"Your condor job is running with pid(s) {opened.pid}.", flush=True)

    pause, longest = _RETRY_SECONDS
    while True:
        try:
            end = shell.run(transport, job, node, command, greet)
            break
        except shell.NotEntered as refusal:
            if not (retry and refusal.status == 409):
                raise Failure(_in_htcondors_words(transport, job, refusal)) from None
        except PoolError as error:
            if not hosts:
                raise
            complain(f"{SYNTAX.name}: {error}")
            return End()
        if pause == _RETRY_SECONDS[0]:
            complain("Waiting for job to start...")
        time.sleep(pause)
        pause = min(pause * 1.5, longest)
    if command.window and hosts:
        complain(f"Connection to condor-job.{hosts[0]} closed.")
    return end


def _in_htcondors_words(transport: Transport, job: JobId, refusal: shell.NotEntered) -> str:
    from kuntur.cli.condor.user import User
    from kuntur.client.pool import Pool

    match refusal.status:
        case 403:
            user = User(Pool(transport))
            name = user.known.user if user.known else user.name
            return f"{name} is not authorized for access to the starter for job {job}\n{refusal}"
        case 404:
            return f"Unable to fetch job ad; is it still in the queue?\n{refusal}"
        case 410:
            return f"Job {job} is not running."
        case 409:
            return f"{refusal}\n(Use -auto-retry to keep trying periodically.)"
        case 423:
            ads = Pool(transport).query(str(job), attributes=["HoldReason"])
            return f'The job is on hold: "{"".join(ad.string("HoldReason", "") for ad in ads)}".'
    return str(refusal)
