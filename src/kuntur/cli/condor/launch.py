"""What every shim calls: runs one command, and ends without a traceback whatever happens."""

import importlib
import io
import os
import signal
import sys
from collections.abc import Iterable
from types import ModuleType
from typing import NoReturn

from kuntur.cli.condor import COMMANDS
from kuntur.cli.garbage_collection import collect_seldom
from kuntur.errors import KunturError


class Failure(KunturError):
    """An error in HTCondor's own words, which is therefore printed with no prefix."""


def launch(name: str) -> NoReturn:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    collect_seldom()
    _prepare_streams()
    try:
        status = _run(name, sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        # Only now: until here, a socket that the server closed had to raise and not kill.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.raise_signal(signal.SIGPIPE)
        os._exit(1)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        print(f"{name}: {place}{error.strerror or error}", file=sys.stderr, flush=True)
        os._exit(1)  # an ordinary exit would try the failed write again, and complain
    sys.exit(status)


def complain(text: object) -> None:
    """Print on stderr, after all that went to stdout."""
    sys.stdout.flush()
    print(text, file=sys.stderr)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        complain(f"WARNING: {warning}")


def _run(name: str, words: list[str]) -> int:
    if name not in COMMANDS:
        complain(f"{name}: this version of Kuntur has no such command\nDelete {sys.argv[0]}.")
        return 1
    module, _, function = COMMANDS[name].partition(":")
    command = getattr(_load(f"kuntur.cli.condor.{module}"), function)
    try:
        return int(command(words))
    except SystemExit as early:
        return int(early.code or 0)
    except Failure as error:
        complain(error)
    except KunturError as error:
        complain(f"{name}: {error}")
    return 1


def _load(module: str) -> ModuleType:
    """msgspec is kept from `typing_extensions`, a tenth of `condor_q`'s time, and uses `typing`."""
    if "typing_extensions" in sys.modules:
        return importlib.import_module(module)
    sys.modules["typing_extensions"] = None  # type: ignore[assignment]
    try:
        return importlib.import_module(module)
    finally:
        del sys.modules["typing_extensions"]


def _prepare_streams() -> None:
    """Bytes go out as they came in, in any locale, and a closed stream acts as /dev/null."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="surrogateescape")
