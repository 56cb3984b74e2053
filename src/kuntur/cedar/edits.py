"""A transaction's edits of queued jobs, as few requests as give the same result."""

from dataclasses import dataclass, field

from kuntur.cedar.visit import Visit
from kuntur.classad import ClassAd, Expr, Value, unparse
from kuntur.client.requests import runs_in
from kuntur.errors import PoolError
from kuntur.model.ids import JobId, Target
from kuntur.protocol.api import MAX_IDS


@dataclass
class _Edit:
    values: ClassAd
    targets: list[Target] = field(default_factory=list)
    constraint: str | None = None

    def ids(self) -> list[str] | None:
        return list(map(str, self.targets)) or None


class Edits:
    def __init__(self, visit: Visit) -> None:
        self._visit = visit
        self._edits: list[_Edit] = []

    def add(self, job: JobId, name: str, value: Value | Expr) -> None:
        if not (0 < job.cluster < 2**31 and job.proc < 2**31):
            raise _absent(str(job))
        target = Target(job.cluster, job.proc if job.proc >= 0 else None)
        self._append(_Edit(ClassAd({name: value}), [target]))

    def add_where(
        self, test: Expr, name: str, value: Value | Expr, *, only_own: bool
    ) -> int | None:
        """Returns how many of the jobs that meet it now are the user's; None if none meets it."""
        pool, identity, constraint = self._visit.pool, self._visit.identity, str(test)
        if only_own and not identity.lists_all:
            constraint = f"User == {unparse(identity.user)} && ({constraint})"
        runs = runs_in(pool, constraint=constraint, attributes=["ClusterId", "ProcId", "User"])
        own, foreign = 0, None
        for run in runs:
            if self._visit.may_manage(run.get("User")):
                own += run.length
            else:
                foreign = run
        if not own:
            if foreign is None:
                return None
            # For the server to refuse, with its reason.
            self.add(
                JobId(foreign.integer("ClusterId", 0), foreign.integer("ProcId", 0)), name, value
            )
        self._append(_Edit(ClassAd({name: value}), constraint=constraint))
        return own

    def rehearse(self) -> None:
        """Raises what `apply` would: the server checks an edit even if it chooses no job."""
        pool = self._visit.pool
        for edit in self._edits:
            pool.edit(edit.ids(), edit.values, constraint="false")
            found = set()
            for ad in pool.query(edit.ids() or [], attributes=["ClusterId", "ProcId"]):
                cluster = ad.integer("ClusterId", 0)
                found |= {Target(cluster, None), Target(cluster, ad.integer("ProcId", 0))}
            if absent := next((each for each in edit.targets if each not in found), None):
                raise _absent(str(absent))

    def apply(self) -> None:
        for edit in self._edits:
            self._visit.pool.edit(edit.ids(), edit.values, constraint=edit.constraint)

    def _append(self, edit: _Edit) -> None:
        last = self._edits[-1] if self._edits else None
        if last is None or last.constraint != edit.constraint:
            self._edits.append(edit)
        elif edit.constraint is None and last.targets == edit.targets:
            last.values.update(edit.values)
        elif edit.targets and len(last.targets) < MAX_IDS and str(last.values) == str(edit.values):
            last.targets += edit.targets
        else:
            self._edits.append(edit)


def _absent(job: str) -> PoolError:
    return PoolError(f"there is no job {job} in the queue", remedy="Nothing was changed.")
