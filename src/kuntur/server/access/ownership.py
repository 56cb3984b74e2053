"""Whose jobs a request names."""

from collections.abc import Sequence

from kuntur.formats.config import knobs
from kuntur.model.ids import Target
from kuntur.scheduler.privacy import Privacy, Viewer
from kuntur.scheduler.slices import Sliced
from kuntur.server.access.callers import Caller, Refused
from kuntur.server.coordinator import Coordinator


class Ownership:
    """For one request. A cluster's jobs all have one owner, who never changes."""

    def __init__(self, coordinator: Coordinator, caller: Caller) -> None:
        self._coordinator = coordinator
        self._caller = caller
        self._ended: dict[int, str | None] = {}

    def user_of(self, cluster_id: int) -> str | None:
        """None if there is no such cluster, in the queue or the history."""
        if cluster := self._coordinator.scheduler.queue.clusters.get(cluster_id):
            return cluster.user
        if cluster_id not in self._ended:
            self._coordinator.try_commit()
            self._ended[cluster_id] = self._coordinator.store.archive.user_of(cluster_id)
        return self._ended[cluster_id]

    async def learn(self, targets: Sequence[Target]) -> None:
        """Look up a long list ahead, in slices."""
        if len(targets) > 1 and not self._caller.is_administrator:
            await self._coordinator.drive(self._look_up(targets))

    def _look_up(self, targets: Sequence[Target]) -> Sliced[None]:
        for target in targets:
            self.user_of(target.cluster)
            yield

    def may_manage(self, cluster_id: int) -> bool:
        return self._caller.is_administrator or self.user_of(cluster_id) == self._caller.user

    def is_foreign(self, target: Target) -> bool:
        if self._caller.is_administrator:
            return False
        return self.user_of(target.cluster) not in (None, self._caller.user)

    def queued(self) -> list[Target]:
        """What a request that names no job means: one's own, or for an administrator all."""
        clusters = self._coordinator.scheduler.queue.clusters.values()
        return [Target(each.id, None) for each in clusters if self._caller.may_manage(each.user)]

    def check(self, targets: Sequence[Target], verb: str) -> None:
        for target in filter(self.is_foreign, targets):
            raise Refused(
                403,
                f"permission denied to {verb} {'cluster' if target.proc is None else 'job'} "
                f"{target}: it belongs to {self.user_of(target.cluster)}, "
                f"and you are {self._caller.user}",
                "Only its owner may, or someone with the right ADMINISTRATOR.",
            )


def viewer_of(coordinator: Coordinator, caller: Caller) -> Viewer:
    privacy = Privacy(coordinator.config.current[knobs.PRIVATE_JOB_ATTRS])
    return Viewer(caller.user, None if caller.is_administrator else privacy)
