"""Ctrl-C and SIGTERM, which both raise `KeyboardInterrupt`.

The notes on that exception say what became of the user's jobs, and `main` prints them.
"""

import contextlib
import signal
from collections.abc import Iterator

STATUS = 130


def install() -> None:
    if signal.getsignal(signal.SIGTERM) is not signal.SIG_IGN:
        signal.signal(signal.SIGTERM, signal.default_int_handler)


def ignore() -> None:
    """For the last words of a command, which another Ctrl-C should not garble."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)


@contextlib.contextmanager
def explained(note: str) -> Iterator[None]:
    """Say `note` if interrupted, unless the code inside had something more exact to say."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        if not hasattr(interrupt, "__notes__"):
            interrupt.add_note(note)
        raise


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Raise the first interrupt only at the end. A second one is raised at once."""
    pending = False

    def remember(_number: int, _frame: object) -> None:
        nonlocal pending
        if pending:
            raise KeyboardInterrupt
        pending = True

    previous = {
        number: signal.signal(number, remember)
        for number in (signal.SIGINT, signal.SIGTERM)
        if signal.getsignal(number) is not signal.SIG_IGN
    }
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if pending:
        raise KeyboardInterrupt
