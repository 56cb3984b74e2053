"""Share a machine among servers that all have jobs waiting for it.

Each says what its next job needs of a slot. The turn goes to the one with the fewest cores here,
and as much of that job's room as is free is kept from the others. Once another server has had to
leave room idle for it, the turn stays where it is until the job starts, so a large job gets in.

A gang needs its turn on several machines at once. So of the gangs that wait, every worker serves
only the one that has been asking longest, and keeps its room though all of that is there.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from kuntur.machine.ledger import Ledger
from kuntur.machine.peers import Peer
from kuntur.model.slots import Resources, amounts
from kuntur.scheduler.rooms import covers, less

_SECONDS_TO_USE = 3.0  # for a server to take room that is all there
_SECONDS_TO_GATHER = 600.0  # doubled each time that it was not enough
_LONGEST_SUSPENSION = 60.0


@dataclass(slots=True)
class _Turn:
    peer: Peer
    gathering_since: float | None = None
    ready_since: float | None = None


@dataclass(slots=True)
class _Gang:
    since: float  # on its server's clock, so good only for an order
    eligible_since: float | None = None


class Turns:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._wants: dict[str, dict[Peer, Resources]] = {}  # by slot id
        self._turns: dict[str, _Turn] = {}
        self._gangs: dict[tuple[str, Peer], _Gang] = {}  # the wants that are for one
        self._given = 0
        self._cores: Counter[str] = Counter()  # by server, at the last review
        # These three by slot and server, and cleared when that server starts a job there.
        self._suspended: dict[tuple[str, Peer], float] = {}  # until then
        self._wasted: Counter[tuple[str, Peer]] = Counter()
        self._lapsed: Counter[tuple[str, Peer]] = Counter()

    def is_contested(self) -> bool:
        return bool(self._wants)

    def want(
        self, peer: Peer, wants: dict[str, Resources], since: Mapping[str, float] = {}
    ) -> None:
        for slot in dict.fromkeys([*self._wants, *wants]):
            waiting = self._wants.setdefault(slot, {})
            gang = self._gangs.pop((slot, peer), None)
            if gang and gang.since != since.get(slot):
                gang = None
                self._end_turn(slot, peer)
            if slot in wants and self._ledger.has_slot(slot):
                waiting[peer] = wants[slot]
                if slot in since:
                    self._gangs[slot, peer] = gang or _Gang(since[slot])
            else:
                waiting.pop(peer, None)
                self._end_turn(slot, peer)
            if not waiting:
                del self._wants[slot]
        self._ledger.is_changed = True

    def took(self, peer: Peer, slot: str, by_node: Resources | None = None) -> None:
        """A gang keeps its turn until all its nodes here have their room."""
        self._given += 1
        peer.served_turn = self._given
        if (slot, peer) in self._gangs:
            if by_node is None:
                return
            want = self._wants[slot][peer]
            rest = {name: max(n - by_node.get(name, 0), 0) for name, n in want.items()}
            self._wants[slot][peer] = rest
            if rest.get("Cpus"):
                return
        self._end_turn(slot, peer)
        for record in (self._suspended, self._wasted, self._lapsed):
            record.pop((slot, peer), None)

    def room_for(self, peer: Peer, slot: str) -> Resources:
        free, kept = self._ledger.free(slot), self._kept(peer, slot)
        return less(free, kept) if kept else free

    def kept_from(self, peer: Peer) -> dict[str, Resources]:
        return {slot: kept for slot in self._turns if (kept := self._kept(peer, slot))}

    def review(self, boot: float) -> None:
        self._cores = self._ledger.cores() if self._wants else Counter()
        for slot, wants in self._wants.items():
            if not self._ledger.has_slot(slot):
                self._turns.pop(slot, None)
                continue
            self._take_overdue_turn(slot, boot)
            # One whose own jobs are in the way gains nothing by keeping the others out.
            waiting = [
                peer
                for peer, want in wants.items()
                if self._suspended.get((slot, peer), boot) <= boot
                and not peer.slots.closed(slot)
                and (want.get("Cpus") or (slot, peer) not in self._gangs)
                and covers(self._ledger.free_of_others(slot, peer.key), want)
            ]
            turn = self._turns.pop(slot, None)
            if not waiting:
                continue
            turn = self._turns[slot] = self._next_turn(slot, turn, waiting, boot)
            free = self._ledger.free(slot)
            if (slot, turn.peer) in self._gangs:
                turn.ready_since = None
                others = (wants[peer] for peer in waiting if peer is not turn.peer)
                if turn.gathering_since is None and any(covers(free, want) for want in others):
                    turn.gathering_since = boot
                continue
            if covers(free, wants[turn.peer]):
                turn.ready_since = boot if turn.ready_since is None else turn.ready_since
                continue
            turn.ready_since = None
            if turn.gathering_since is None and any(covers(free, wants[p]) for p in waiting):
                turn.gathering_since = boot

    def _next_turn(self, slot: str, turn: _Turn | None, waiting: list[Peer], boot: float) -> _Turn:
        gangs = {peer: self._gangs[slot, peer] for peer in waiting if (slot, peer) in self._gangs}
        oldest = min(gangs, key=lambda peer: (gangs[peer].since, peer.pool or ""), default=None)
        if turn and turn.gathering_since is not None and turn.peer in waiting:
            return _Turn(oldest, boot) if oldest and turn.peer in gangs.keys() - {oldest} else turn
        first = min(
            (peer for peer in waiting if peer is oldest or peer not in gangs),
            key=lambda peer: (self._cores[peer.key], peer.served_turn),
        )
        if oldest is not None:  # its turn cannot wait for the cores here to be in its favour
            gang = gangs[oldest]
            gang.eligible_since = boot if gang.eligible_since is None else gang.eligible_since
            first = oldest if boot > gang.eligible_since + _SECONDS_TO_USE else first
        return turn if turn and turn.peer is first else _Turn(first)

    def _take_overdue_turn(self, slot: str, boot: float) -> None:
        if (turn := self._turns.get(slot)) is None:
            return
        key = slot, turn.peer
        if turn.ready_since is not None:
            if boot <= turn.ready_since + _SECONDS_TO_USE:
                return
            self._wasted[key] = min(self._wasted[key] + 1, 10)
            seconds = min(_SECONDS_TO_USE * 2 ** self._wasted[key], _LONGEST_SUSPENSION)
        else:
            allowed = _SECONDS_TO_GATHER * 2 ** self._lapsed[key]
            if turn.gathering_since is None or boot <= turn.gathering_since + allowed:
                return
            self._lapsed[key] += 1
            seconds = _LONGEST_SUSPENSION
        self._suspended[key] = boot + seconds
        del self._turns[slot]

    def _end_turn(self, slot: str, peer: Peer) -> None:
        if slot in self._turns and self._turns[slot].peer is peer:
            del self._turns[slot]

    def _kept(self, peer: Peer, slot: str) -> Resources:
        turn = self._turns.get(slot)
        if turn is None or turn.peer is peer or not self._ledger.has_slot(slot):
            return {}
        free, want = self._ledger.free(slot), self._wants[slot][turn.peer]
        jobs = 1
        if turn.ready_since is not None:  # then as many as fit, up to drawing level with this peer
            behind = self._cores[peer.key] - self._cores[turn.peer.key]
            level = (free.get("Cpus", 0) + behind) // 2 // max(want.get("Cpus", 1), 1)
            fitting = (free.get(name, 0) // n for name, n in amounts(want).items() if n)
            jobs = max(min([level, *fitting]), 1)
        return {name: n for name in want if (n := min(jobs * want[name], free.get(name, 0))) > 0}
