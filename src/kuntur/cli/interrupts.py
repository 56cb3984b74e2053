"""Ctrl-C and SIGTERM, which both raise `KeyboardInterrupt`.

The notes on that exception say what became of the user's jobs, and `main` prints them.
"""

import contextlib
import signal
from collections.abc import Iterator

STATUS = 130

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_PATIENCE_SECONDS = 10  # how long a pool that does not answer can keep an interrupted user waiting


def install() -> None:
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    if signal.getsignal(signal.SIGTERM) is not signal.SIG_IGN:
        signal.signal(signal.SIGTERM, signal.default_int_handler)


def ignore() -> None:
    """For the last words of a command, which another Ctrl-C should not garble."""
    for number in _SIGNALS:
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
def after(seconds: int) -> Iterator[None]:
    """Interrupt the code inside if it takes this long."""
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Let the code inside finish first, unless that takes long or a second interrupt comes."""
    pending = False

    def remember(_number: int, _frame: object) -> None:
        nonlocal pending
        if pending:
            raise KeyboardInterrupt
        pending = True
        signal.alarm(_PATIENCE_SECONDS)

    previous = {
        number: signal.signal(number, remember)
        for number in _SIGNALS
        if signal.getsignal(number) is not signal.SIG_IGN
    }
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        signal.alarm(0)
    if pending:
        raise KeyboardInterrupt
