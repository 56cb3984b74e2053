"""Refuse a graph in which a node waits for itself, and show how it does."""

from kuntur.errors import SubmitError
from kuntur.formats.dag.model import Dag

_MOST_SHOWN = 12


def refuse_cycles(dag: Dag) -> None:
    waits = _waits_that_never_end(dag)
    if not any(waits):
        return
    cycle = _find_cycle(dag, waits)
    names = [dag.nodes[node].name for node, _ in (*cycle, cycle[0])]
    places = list(dict.fromkeys(dag.dependencies[link].where for _, link in cycle))
    lines = "that line" if len(places) == 1 else f"one of {', '.join(_abridged(places))}"
    raise SubmitError(
        f"the dependencies form a cycle: {' -> '.join(_abridged(names))}",
        where=places[-1],
        remedy=f"None of these nodes could ever start. Change {lines}.",
    )


def _waits_that_never_end(dag: Dag) -> list[int]:
    """For each node, how many of its dependencies are left when all that can run has run."""
    waits = [0] * len(dag.nodes)
    feeds: list[list[int]] = [[] for _ in dag.nodes]
    for link, dependency in enumerate(dag.dependencies):
        for parent in dependency.parents:
            feeds[parent].append(link)
        for child in dependency.children:
            waits[child] += 1
    parents_left = [len(dependency.parents) for dependency in dag.dependencies]
    ready = [node for node, count in enumerate(waits) if not count]
    while ready:
        for link in feeds[ready.pop()]:
            parents_left[link] -= 1
            for child in () if parents_left[link] else dag.dependencies[link].children:
                waits[child] -= 1
                if not waits[child]:
                    ready.append(child)
    return waits


def _find_cycle(dag: Dag, waits: list[int]) -> list[tuple[int, int]]:
    """Each node with the dependency that leads on from it. The one written last comes last."""
    blocker: dict[int, tuple[int, int]] = {}
    for link, dependency in enumerate(dag.dependencies):
        parent = next((node for node in dependency.parents if waits[node]), None)
        if parent is not None:
            for child in dependency.children:
                blocker.setdefault(child, (parent, link))
    node = next(iter(blocker))
    steps: dict[int, tuple[int, int]] = {}
    while node not in steps:
        steps[node] = blocker[node]
        node = blocker[node][0]
    cycle = list(steps.values())[list(steps).index(node) :][::-1]
    after_last = 1 + max(range(len(cycle)), key=lambda step: cycle[step][1])
    return cycle[after_last:] + cycle[:after_last]


def _abridged(items: list[str]) -> list[str]:
    if len(items) <= _MOST_SHOWN:
        return items
    half = _MOST_SHOWN // 2
    return [*items[:half], f"({len(items) - 2 * half:,} more)", *items[-half:]]
