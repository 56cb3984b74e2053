"""`kuntur q --watch`: a bar for each batch, until Ctrl-C."""

import contextlib
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from kuntur.cli import jobs, output, progress, words
from kuntur.client import views
from kuntur.client.pool import Pool
from kuntur.client.transport import Transport, Unreachable
from kuntur.protocol.views import Batch

_PAUSE_SECONDS, _PATIENCE_SECONDS = 1.0, 3.0
_USUALLY_ENDED = 20  # at most, between two looks
_BAR_WIDTH, _NAME_WIDTH = 24, 28
_ENDED = ("succeeded", "failed", "removed", "futile")
_HINDERED = ("idle", "starting", "suspended", "held", "removed")  # of a DAG's runner
# Each state has its own mark, for a terminal without colours.
_MARKS: dict[str, tuple[str, output.Style | None]] = {
    "succeeded": ("#", "green"),
    "failed": ("!", "red"),
    "futile": ("!", "red"),
    "removed": ("x", "dim"),
    "running": ("=", None),
    "starting": ("=", None),
    "suspended": ("z", "yellow"),
    "held": ("H", "yellow"),
    "idle": (".", "dim"),
    "waiting": (".", "dim"),
}


def watch(pool: Pool, audience: jobs.Audience, ids: Sequence[str]) -> None:
    output.warn(jobs.why_absent(pool, target) for target in jobs.absent(pool, ids))
    pool._transport.keep_pool_running()
    board = _Board([int(target.partition(".")[0]) for target in ids], audience.mine)
    board.update(pool._transport)
    with contextlib.suppress(KeyboardInterrupt), _screen() as show:
        while True:
            began = time.monotonic()
            try:
                notes = board.update(pool._waiting.until(began + _PATIENCE_SECONDS))
            except Unreachable as error:
                notes = [output.printable(f"This is out of date: {error.cause}")]
            lines = notes + _lines(board.in_order(), audience)
            show(lines or ["There are no jobs yet. Ctrl-C ends the watch."])
            time.sleep(min(max(_PAUSE_SECONDS, 4 * (time.monotonic() - began)), _PATIENCE_SECONDS))


class _Board:
    """The batches in view. One that has left the queue stays, with its final counts."""

    def __init__(self, wanted: list[int], mine: bool) -> None:
        self._wanted, self._mine = wanted, mine
        self._queued: dict[int, Batch] = {}
        self._ended: dict[int, Batch] = {}
        self._before: set[int] | None = None  # the last to end before the watch began

    def in_order(self) -> list[Batch]:
        return [some[number] for some in (self._queued, self._ended) for number in sorted(some)]

    def update(self, transport: Transport) -> list[str]:
        """Returns remarks."""
        notes = []
        if self._wanted:
            # A server that starts again knows a batch only by the clusters that it still has.
            ends = (n for each in self._queued.values() for n in (each.id, each.clusters[-1]))
            numbers = {*self._wanted, *ends} - self._ended.keys()
            found = list(filter(None, (views.batch(transport, number) for number in numbers)))
        else:
            page = views.batches(transport, mine=self._mine)
            found = page.batches + self._newly_ended(transport)
            notes += [f"Only the first {views.MOST_BATCHES:,} are watched."] * bool(page.next)
        self._ended |= {each.id: each for each in found if not each.cluster_count}
        self._queued = {each.id: each for each in found if each.id not in self._ended}
        return notes

    def _newly_ended(self, transport: Transport) -> list[Batch]:
        for limit in (_USUALLY_ENDED, views.MOST_BATCHES):
            latest = views.ended_batches(transport, mine=self._mine, limit=limit)
            if self._before is None:
                self._before = {each.id for each in latest}
            seen = self._before | self._ended.keys()
            new = latest[: next((n for n, each in enumerate(latest) if each.id in seen), limit)]
            if len(new) < limit:
                break
        return new


def _lines(batches: Sequence[Batch], audience: jobs.Audience) -> list[str]:
    from rich.cells import cell_len, set_cell_size

    names = [
        output.printable(f"{each.id} {f'{each.user} ' * bool(audience.viewer)}{each.name}")
        for each in batches
    ]
    width = min(max(map(cell_len, names), default=0), _NAME_WIDTH * (1 + bool(audience.viewer)))
    lines = []
    for name, batch in zip(names, batches, strict=True):
        counts = Counter(batch.counts)
        share = f"{sum(counts[state] for state in _ENDED):,}/{counts.total():,}"
        counts["cannot run"] = counts.pop("futile", 0)
        label = set_cell_size(name, width)
        runner = f"; the DAG is {batch.runner}" * (batch.runner in _HINDERED)
        lines.append(f"{label}  [{_bar(batch.counts)}] {share}  {progress.listed(counts)}{runner}")
    return lines


def _bar(counts: dict[str, int]) -> str:
    total, before, bar = sum(counts.values()) or 1, 0, ""
    for state, (mark, style) in _MARKS.items():
        start, before = before * _BAR_WIDTH // total, before + counts.get(state, 0)
        bar += output.styled(mark * (before * _BAR_WIDTH // total - start), style, sys.stdout)
    return bar if counts else " " * _BAR_WIDTH


@contextlib.contextmanager
def _screen() -> Iterator[Callable[[list[str]], None]]:
    """A pipe gets the lines again whenever they change."""
    last: list[str] = []

    def append(lines: list[str]) -> None:
        if lines != last:
            output.say("\n".join([""] * bool(last) + lines))
            last[:] = lines

    if not output.is_terminal(sys.stdout):
        yield append
        return
    from rich.live import Live
    from rich.text import Text

    def redraw(lines: list[str]) -> None:
        room = max(live.console.height - 2, 1)
        if len(lines) > room:
            lines = [*lines[:room], f"and {words.count(len(lines) - room, 'more row')}"]
        text = Text.from_ansi("\n".join(lines), no_wrap=True, overflow="ellipsis")
        live.update(text, refresh=True)

    with Live(auto_refresh=False) as live:
        yield redraw
