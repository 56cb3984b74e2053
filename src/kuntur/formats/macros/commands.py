"""Run a command that a file names, and return what it prints. No shell is involved."""

import os
import time
from collections.abc import Mapping

from kuntur.errors import KunturError
from kuntur.formats.text import MAX_FILE_BYTES, decode_text


def run_command(
    command: str,
    *,
    cwd: str | os.PathLike[str] | None,
    environ: Mapping[str, str],
    where: str,
    error: type[KunturError] = KunturError,
    limit: int = MAX_FILE_BYTES,
    timeout: float | None = None,
) -> str:
    """`command` has no trailing `|`. Its standard error is ours. It must exit with 0."""
    import subprocess

    def failure(what: str, remedy: str) -> KunturError:
        return error(f"the command `{command}` {what}", where=where, remedy=remedy)

    try:
        words = _split(command.strip())
    except KunturError as problem:
        raise error(problem.cause, where=where, remedy=problem.remedy) from None
    if not words:
        raise error("the command is missing", where=where, remedy="Name a program to run.")
    try:
        process = subprocess.Popen(
            words, cwd=cwd, env=environ, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
        )
    except OSError as problem:
        raise failure(
            f"cannot be run: {problem.strerror}",
            "Check that it is on the PATH, or give its path, and that it is executable.",
        ) from None
    with process:
        assert process.stdout is not None
        try:
            deadline = None if timeout is None else time.monotonic() + timeout
            output = _read(process.stdout.fileno(), limit, deadline)
            name = f"the output of `{command}`"
            text = decode_text(output, name, limit=limit, error=error, where=where)
            status = process.wait(_time_left(deadline))
        except (TimeoutError, subprocess.TimeoutExpired):
            raise failure(
                f"did not finish in {timeout:g} seconds", "Save its output to a file beforehand."
            ) from None
        finally:
            process.kill()
    if status != 0:
        ending = f"exited with status {status}" if status > 0 else f"died of signal {-status}"
        raise failure(ending, "Run it by hand to see why. No shell reads it, so `|` and `*` stay.")
    return text


def _time_left(deadline: float | None) -> float | None:
    return None if deadline is None else max(0.0, deadline - time.monotonic())


def _read(pipe: int, limit: int, deadline: float | None) -> bytes:
    import selectors

    output = bytearray()
    with selectors.DefaultSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        while len(output) <= limit:
            if not selector.select(_time_left(deadline)):
                raise TimeoutError
            if not (chunk := os.read(pipe, 1 << 16)):
                break
            output += chunk
    return bytes(output)


def _split(command: str) -> list[str]:
    """The two styles of `arguments`: plain words, or `"a 'b c'"` with its quotes."""
    if len(command) < 2 or command[0] != '"' or command[-1] != '"':
        return command.split()
    from kuntur.formats.arguments import split_new

    return split_new(command[1:-1].replace('""', '"'))
