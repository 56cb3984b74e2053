"""The entry point of `kuntur`: whatever goes wrong ends in a message and a status, no traceback.

Only the standard library is imported before Ctrl-C is under control.
"""

import contextlib
import os
import sys

from kuntur.cli import interrupts, output
from kuntur.cli.garbage_collection import collect_seldom
from kuntur.errors import KunturError


def main() -> None:
    interrupts.install()
    collect_seldom()
    output.prepare_streams()
    try:
        status = _outcome()
    except OSError:  # not even the message could be written
        status = 1
    output.close_streams()
    sys.exit(status)


def _outcome() -> int:
    try:
        try:
            with interrupts.explained("Nothing was done."), interrupts.deferred():
                from kuntur.cli.group import dispatch
            status = dispatch()
            sys.stdout.flush()
            return status
        finally:
            interrupts.ignore()
    except KeyboardInterrupt as interrupt:
        output.tell(" ".join(["Interrupted.", *getattr(interrupt, "__notes__", [])]))
        return interrupts.STATUS
    except BrokenPipeError:
        return output.CLOSED_PIPE_STATUS
    except (KunturError, OSError) as error:
        with contextlib.suppress(OSError):
            sys.stdout.flush()
        output.error(error if isinstance(error, KunturError) else _explain(error))
        return 1


def _explain(error: OSError) -> KunturError:
    if isinstance(error, FileNotFoundError) and not error.filename:
        try:
            os.getcwd()
        except FileNotFoundError:
            return KunturError(
                "the current folder no longer exists", remedy="Change to one that does."
            )
    where = os.fsdecode(error.filename) if isinstance(error.filename, str | bytes) else None
    return KunturError(error.strerror or str(error), where=where)
