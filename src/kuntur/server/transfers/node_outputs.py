"""Put the outputs of a parallel job's nodes in place. Of several with one name, the lowest node's
stays, in whatever order they come."""

import asyncio
from dataclasses import dataclass, field

from msgspec import Struct

from kuntur.files import outputs
from kuntur.model.ids import AttemptId
from kuntur.model.transfers import Rename, TransferFailure
from kuntur.scheduler.changes import Changes
from kuntur.scheduler.queue import Queue
from kuntur.server.user_files import UserFiles


class _Landed(Struct, frozen=True):
    """Stored, since the nodes of one attempt may end under different servers."""

    attempt: AttemptId
    targets: list[str]


@dataclass
class _Landing:
    """That of one attempt of one gang."""

    number: int
    makers: dict[str, int] = field(default_factory=dict)  # the node whose file is at each target
    keys: set[str] = field(default_factory=set)  # of its records
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class NodeOutputs:
    def __init__(self, queue: Queue, files: UserFiles) -> None:
        self._files = files
        self._records = queue.records("node-outputs", _Landed)
        self._landings: dict[int, _Landing] = {}  # by cluster
        for key, landed in list(self._records.all.items()):
            if landed.attempt.cluster in queue.clusters:
                self._note(key, landed)
            else:
                self._records.drop(key)

    async def publish(
        self, attempt: AttemptId, renames: list[Rename], *, replay: bool
    ) -> TransferFailure | None:
        node, landing = attempt.node or 0, self._landing(attempt)

        def rename(kept: list[Rename], beaten: list[Rename]) -> TransferFailure | None:
            outputs.discard(beaten, self._files.of)
            return outputs.publish(kept, self._files.of, replay=replay)

        async with landing.turn:
            kept, beaten = list[Rename](), list[Rename]()
            for each in renames:
                (beaten if landing.makers.get(each.target, node) < node else kept).append(each)
            failure = await self._files.run(
                renames[0].owner if renames else "", rename, kept, beaten
            )
            landed = _Landed(attempt, [each.target for each in kept])
            self._records.put(str(attempt), landed)
            self._note(str(attempt), landed)
        return failure

    def observe(self, changes: Changes) -> None:
        for cluster in changes.clusters.values() if self._landings else ():
            if cluster.closed:
                self._forget(cluster.id)

    def _landing(self, attempt: AttemptId) -> _Landing:
        landing = self._landings.get(attempt.cluster)
        if landing is None or landing.number != attempt.number:
            self._forget(attempt.cluster)
            landing = self._landings[attempt.cluster] = _Landing(attempt.number)
        return landing

    def _note(self, key: str, landed: _Landed) -> None:
        node, landing = landed.attempt.node or 0, self._landing(landed.attempt)
        landing.keys.add(key)
        for target in landed.targets:
            landing.makers[target] = min(landing.makers.get(target, node), node)

    def _forget(self, cluster: int) -> None:
        if landing := self._landings.pop(cluster, None):
            for key in landing.keys:
                self._records.drop(key)
