"""Show how a wait is going: a bar on a terminal, and otherwise a line now and then."""

import contextlib
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from kuntur.cli import output, words
from kuntur.protocol.api import Progress


class Reading(NamedTuple):
    ended: int
    total: int
    is_troubled: bool
    text: str


Show = Callable[[Reading, float], None]
"""Takes the counts, and the seconds waited so far."""

STATES = ("succeeded", "failed", "removed", "held", "suspended", "running", "starting", "idle")

_FIRST_LINE_SECONDS = 5
_LONGEST_SILENCE_SECONDS = 600


def by_state(progress: Progress) -> Counter[str]:
    """Each job once, whereas `Progress.running` includes the suspended ones."""
    numbers = Counter({state: getattr(progress, state) for state in STATES})
    numbers["running"] -= progress.suspended
    return numbers


def counts(progress: Progress) -> str:
    """Such as `3 succeeded, 1 held, 20 idle`."""
    numbers = by_state(progress)
    numbers["idle"] -= progress.unmatchable
    numbers["cannot start"] = progress.unmatchable
    return listed(numbers)


def reading(progress: Progress) -> Reading:
    is_troubled = bool(progress.failed or progress.held or progress.unmatchable)
    return Reading(progress.ended, progress.total, is_troubled, counts(progress))


def listed(numbers: Counter[str]) -> str:
    states = dict.fromkeys([*STATES, *numbers])
    return ", ".join(f"{numbers[state]:,} {state}" for state in states if numbers[state])


def display() -> contextlib.AbstractContextManager[Show]:
    return _bar() if output.is_terminal(sys.stderr) else _lines()


@contextlib.contextmanager
def _lines() -> Iterator[Show]:
    due: float = _FIRST_LINE_SECONDS
    last = None

    def show(progress: Reading, seconds: float) -> None:
        nonlocal due, last
        if seconds >= due and progress != last:
            due, last = seconds + min(seconds, _LONGEST_SILENCE_SECONDS), progress
            output.tell(f"After {words.duration(seconds)}: {progress.text}")

    yield show


@contextlib.contextmanager
def _bar() -> Iterator[Show]:
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    live = Live(
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )

    def show(progress: Reading, seconds: float) -> None:
        bar = ProgressBar(
            total=progress.total or 1,
            completed=progress.ended,
            complete_style="yellow" if progress.is_troubled else "green",
        )
        figures = f"{progress.ended:,}/{progress.total:,}  {words.duration(seconds)}"
        row = Table.grid(padding=(0, 1), expand=True)
        row.width = live.console.width - len("^C ")  # which must not wrap, or the bar would stay
        row.add_column(width=max(min(live.console.width - 66, 40), 8))
        row.add_column(no_wrap=True, overflow="crop", ratio=1)
        row.add_row(bar, Text(f"{figures}  {progress.text}"))
        live.update(row, refresh=True)

    with live:
        yield show
