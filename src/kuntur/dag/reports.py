"""Keep the runner's ad, its table of counts and its snapshots up to date, at a bounded cost."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from kuntur.classad import ClassAd, Value
from kuntur.dag import snapshots
from kuntur.dag.account import account_of, counts_of
from kuntur.dag.link import Link
from kuntur.dag.logs import DebugLog
from kuntur.dag.workflow import Workflow
from kuntur.errors import KunturError
from kuntur.protocol.codec import encode
from kuntur.protocol.dag_account import ATTRIBUTE, Account

# `condor_qedit` on these changes a throttle while the DAG runs.
THROTTLES = {
    "DAGMan_MaxJobs": "max_jobs",
    "DAGMan_MaxIdle": "max_idle",
    "DAGMan_MaxPreScripts": "max_pre",
    "DAGMan_MaxPostScripts": "max_post",
    "DAGMan_MaxHoldScripts": "max_hold",
}
_AD_SECONDS, _TABLE_SECONDS, _DOT_SECONDS, _THROTTLE_SECONDS = 0.2, 1.0, 1.0, 2.0
_REST_PER_WORK = 20  # so a big DAG's snapshots take a twentieth of the time at most


def account_attribute(account: Account) -> dict[str, Value]:
    return {ATTRIBUTE: encode(account).decode()}


def obey_throttles(workflow: Workflow, ad: ClassAd) -> None:
    for attribute, rule in THROTTLES.items():
        limit = ad.integer(attribute, -1)
        if 0 <= limit != getattr(workflow.rules, rule):
            setattr(workflow.rules, rule, limit)
            workflow.changes += 1


@dataclass(slots=True)
class _Chore:
    work: Callable[[], None]
    seconds: float  # between two turns
    needs_change: bool = True
    changes_seen: int = -1
    not_before: float = 0.0


class Reports:
    def __init__(
        self, workflow: Workflow, link: Link, log: DebugLog, halt_file: str, resumed_from: str
    ) -> None:
        self.trouble = ""
        self._workflow, self._link, self._log = workflow, link, log
        self._halt_file, self._resumed_from = halt_file, resumed_from
        self._note = ""
        self._files = [_Chore(lambda: log.table(workflow), _TABLE_SECONDS)]
        if status := workflow.dag.status_file:
            write = self._excused(lambda: snapshots.write_status(workflow, status, self._note))
            self._files.append(_Chore(write, status.seconds or 1, not status.always_update))
        if dot := workflow.dag.dot_file:
            write = self._excused(lambda: snapshots.write_dot(workflow, dot))
            write()
            self._files += [_Chore(write, _DOT_SECONDS, changes_seen=workflow.changes)] * dot.update
        self._chores = [
            _Chore(self.publish, _AD_SECONDS),
            _Chore(self._read_throttles, _THROTTLE_SECONDS, needs_change=False),
            *self._files,
        ]

    def update(self) -> float:
        """Does what is due. Gives the time on the monotonic clock at which more will be."""
        changes, next_due = self._workflow.changes, float("inf")
        for chore in self._chores:
            if chore.needs_change and chore.changes_seen == changes:
                continue
            if (began := time.monotonic()) >= chore.not_before:
                chore.work()
                rest = _REST_PER_WORK * (time.monotonic() - began) if chore in self._files else 0
                chore.changes_seen, chore.not_before = changes, began + max(chore.seconds, rest)
            next_due = min(next_due, chore.not_before)
        return next_due

    def write_files(self, note: str = "") -> None:
        self._note = note
        for chore in self._files:
            chore.work()

    def publish(self, more: dict[str, Value] | None = None) -> None:
        account = account_of(self._workflow, self._halt_file)
        account = replace(account, error=self.trouble, resumed_from=self._resumed_from)
        now = {"DAG_AdUpdateTime": int(time.time())}
        self._link.publish(
            {**counts_of(self._workflow), **account_attribute(account), **now, **(more or {})}
        )

    def _read_throttles(self) -> None:
        obey_throttles(self._workflow, self._link.own_ad(list(THROTTLES)))

    def _excused(self, write: Callable[[], None]) -> Callable[[], None]:
        """A picture that cannot be saved is no reason to stop the work."""

        def attempt() -> None:
            try:
                write()
            except OSError as error:
                self._log.warn([f"cannot write {error.filename}: {error.strerror}"])
            except KunturError as error:
                self._log.warn([str(error)])

        return attempt
