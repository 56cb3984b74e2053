"""`kuntur q --watch`: a bar for each batch, until Ctrl-C."""

import contextlib
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from kuntur.cli import jobs, output, progress, words
from kuntur.client import views
from kuntur.client.pool import Pool
from kuntur.client.transport import Transport
from kuntur.protocol.views import Batch

_PAUSE_SECONDS = 1.0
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
    transport, known = pool._transport.for_waiting(), dict[int, Batch]()
    output.warn(jobs.why_absent(pool, target) for target in jobs.absent(pool, ids))
    pool._transport.keep_pool_running()
    wanted = [int(target.partition(".")[0]) for target in ids]
    with contextlib.suppress(KeyboardInterrupt), _screen() as show:
        while True:
            began, more = time.monotonic(), []
            if ids:
                known = _updated(transport, known, {}, wanted)
            else:
                page = views.batches(transport, mine=audience.mine)
                known = _updated(transport, known, {each.id: each for each in page.batches}, [])
                more = [f"Only the first {views.MOST_BATCHES:,} are watched."] * bool(page.next)
            order = sorted(known.values(), key=lambda each: (not each.cluster_count, each.id))
            show(
                more + _lines(order, audience) or ["There are no jobs yet. Ctrl-C ends the watch."]
            )
            time.sleep(max(_PAUSE_SECONDS, 4 * (time.monotonic() - began)))


def _updated(
    transport: Transport, known: dict[int, Batch], listed: dict[int, Batch], wanted: list[int]
) -> dict[int, Batch]:
    """A batch that has left the queue stays, with its final counts."""
    ended = {number: each for number, each in known.items() if not each.cluster_count}
    missing = {*wanted, *known} - {*listed, *ended}
    found = filter(None, (views.batch(transport, number) for number in missing))
    return ended | {each.id: each for each in found} | listed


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
