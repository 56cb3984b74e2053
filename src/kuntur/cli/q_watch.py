"""`kuntur q --watch`: a bar for each batch, until Ctrl-C."""

import contextlib
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from kuntur.cli import dags, jobs, output, progress, words
from kuntur.client import views
from kuntur.client.pool import Pool
from kuntur.protocol.views import Batch

_PAUSE_SECONDS = 1.0
_BAR_WIDTH, _NAME_WIDTH = 24, 28
_ENDED = ("succeeded", "failed", "removed", "futile")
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
    wanted: list[int | None] = [int(target.partition(".")[0]) for target in ids]
    output.warn(jobs.why_absent(pool, target) for target in jobs.absent(pool, ids))
    pool._transport.keep_pool_running()
    with contextlib.suppress(KeyboardInterrupt), _screen() as show:
        while True:
            began = time.monotonic()
            # The cluster that was named may leave the queue before the rest of its batch.
            ends = (n for b in known.values() if b.cluster_count for n in (b.id, b.clusters[-1]))
            queued = {
                batch.id: batch
                for cluster in ({*wanted, *ends} if wanted else [None])
                for batch in views.batches(transport, mine=audience.mine, holding=cluster)
            }
            known = _updated(pool, known, queued)
            order = sorted(known.values(), key=lambda each: (each.id not in queued, each.id))
            more = [f"Only the first {views.MOST_BATCHES:,} batches are watched."]
            lines = more * (len(queued) >= views.MOST_BATCHES) + _lines(order, audience)
            show(lines or ["There are no jobs yet. Ctrl-C ends the watch."])
            time.sleep(max(_PAUSE_SECONDS, 4 * (time.monotonic() - began)))


def _updated(pool: Pool, known: dict[int, Batch], queued: dict[int, Batch]) -> dict[int, Batch]:
    """A batch that has left the queue stays, with its final counts."""
    for batch in known.values():
        if batch.id not in queued and batch.cluster_count:
            known[batch.id] = _finished(pool, batch, queued)
    return {number: each for number, each in known.items() if each.counts} | queued


def _finished(pool: Pool, batch: Batch, queued: dict[int, Batch]) -> Batch:
    if batch.is_dag:
        ad = next(jobs.anywhere(pool, [str(batch.id)], [*jobs.STATE, *dags.COUNTS]), None)
        nodes = Counter[str]() if ad is None else dags.nodes(ad)
        counts = Counter(succeeded=nodes["done"], failed=nodes["failed"])
        counts["futile"] = nodes.total() - counts.total()
    else:
        staying = {cluster for each in queued.values() for cluster in each.clusters}
        gone = [cluster for cluster in batch.clusters if cluster not in staying]
        counts = progress.by_state(pool.wait(gone, timeout=0))
    return replace(batch, counts=dict(+counts), cluster_count=0, runner="")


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
        runner = f"; the DAG is {batch.runner}" * (batch.runner not in ("", "running"))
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
