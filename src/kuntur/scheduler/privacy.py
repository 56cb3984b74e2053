"""What a user sees of another's job: all but its environment, and whatever may quote that or its
output.

A stranger's constraint is tested on the view and never on the job, so no answer can depend on
what the view leaves out.
"""

from collections.abc import Iterable

from msgspec import structs

from kuntur.classad import ClassAd, Expr, Value
from kuntur.model.jobs import HoldCode
from kuntur.protocol.why import Explanation, NodeReport
from kuntur.scheduler.references import reads

WITHHELD = "Only the job's owner and administrators see the reason."

# The environment, and the secrets that HTCondor's tools put in ads.
# A DAG's account quotes what its scripts wrote.
_PRIVATE = (
    "Environment",
    "Env",
    "ClaimId",
    "ClaimIds",
    "TransferKey",
    "UnreadableRecord",
    "DAG_Account",
)
_PRIVATE_PREFIX = "_condor_priv"
_EXPANDED = "match_exp_"
_CODE_OF = {
    "holdreason": "HoldReasonCode",
    "lastholdreason": "LastHoldReasonCode",
    "vacatereason": "VacateReasonCode",
}
# Reasons that are a person's words or Kuntur's own. Others may pass on what a program wrote.
_PLAIN = {
    HoldCode.UserRequest,
    HoldCode.UnableToOpenOutput,
    HoldCode.UnableToOpenInput,
    HoldCode.IwdError,
    HoldCode.SubmittedOnHold,
    HoldCode.MissedDeferredExecutionTime,
    HoldCode.StartdHeldJob,
    HoldCode.UnableToInitUserLog,
    HoldCode.SystemPolicy,
    HoldCode.MaxTransferInputSizeExceeded,
    HoldCode.MaxTransferOutputSizeExceeded,
    HoldCode.JobOutOfResources,
    HoldCode.JobDurationExceeded,
    HoldCode.JobExecuteExceeded,
}
_TRANSFERS = (HoldCode.TransferInputError, HoldCode.TransferOutputError)
_FIRST_VACATE_CODE = 1000
_VIEWS_KEPT = 200
_OWN_REASONS = ("PeriodicHoldReason", "OnExitHoldReason")


class Privacy:
    def __init__(self, more: Iterable[str] = ()) -> None:
        self._private = frozenset(name.lower() for name in (*_PRIVATE, *more))

    def is_private(self, name: str) -> bool:
        key = name.lower().removeprefix(_EXPANDED)
        return key in self._private or key.startswith(_PRIVATE_PREFIX)

    def cluster_view(self, cluster: ClassAd) -> ClassAd:
        return ClassAd({n: value for n, value in cluster.items() if not self.is_private(n)})

    def job_view(self, job: ClassAd, cluster_view: ClassAd) -> ClassAd:
        view = ClassAd(base=cluster_view)
        for name, value in job.own_items():
            if (shown := self._shown(job, name, value)) is not None:
                view[name] = shown
        return view

    def _shown(self, job: ClassAd, name: str, value: Value | Expr) -> Value | Expr | None:
        key = name.lower()
        if self.is_private(key):
            return None
        if key in _CODE_OF and isinstance(value, str):
            return value if self._is_plain(job, job.get(_CODE_OF[key]), value) else WITHHELD
        if key == "toe" and isinstance(value, ClassAd):
            return ClassAd({part: each for part, each in value.items() if part != "Reason"})
        if key.startswith(_EXPANDED) and "$$([" in str(job.get(key.removeprefix(_EXPANDED))):
            return None  # the value of an expression, which may have read anything
        return value

    def _is_plain(self, job: ClassAd, code: Value | Expr | None, reason: str) -> bool:
        if not isinstance(code, int):
            return False
        if code == HoldCode.JobPolicy:
            read = reads(job, names=_OWN_REASONS)
            return not read.dynamic and not any(map(self.is_private, read.my))
        if code in _TRANSFERS:
            return "://" not in reason and "plugin" not in reason.lower()
        return code in _PLAIN or code >= _FIRST_VACATE_CODE


class Viewer:
    """One user's sight of jobs. With no `privacy`, as for an administrator, it is of everything."""

    def __init__(self, user: str, privacy: Privacy | None) -> None:
        self.user, self._privacy = user, privacy
        self._views: dict[int, tuple[ClassAd, ClassAd]] = {}  # a cluster's ad, and its view

    def owns(self, job: ClassAd) -> bool:
        return job.base is not None and job.base.get("User") == self.user

    def sees_all_of(self, job: ClassAd) -> bool:
        return self._privacy is None or self.owns(job)

    def see(self, job: ClassAd) -> ClassAd:
        if self._privacy is None or self.owns(job):
            return job
        assert job.base is not None
        if id(job.base) not in self._views:
            if len(self._views) > _VIEWS_KEPT:
                self._views.clear()
            self._views[id(job.base)] = job.base, self._privacy.cluster_view(job.base)
        return self._privacy.job_view(job, self._views[id(job.base)][1])


def outline(full: Explanation) -> Explanation:
    """An explanation for a stranger. Its evidence, advice and timeline quote too freely."""
    cause = full.cause
    if full.dag is not None:
        cause = f"It runs a DAG, and {full.dag.done:,} of its {full.dag.total:,} nodes are done."
    elif full.state == "held":
        cause = "It is held. `kuntur q` shows as much of the reason as you may see."
    elif full.state == "starting":
        cause = "It is starting."
    elif full.state == "removed":
        cause = "It was removed."
    elif full.nodes and full.state != "suspended":  # it may quote what became of a node
        cause = f"It is a parallel job of {len(full.nodes):,} nodes."
    elif full.waits_for == "refused":
        cause = "Machines have refused it."
    cause += " Its owner and administrators see more."
    nodes = None if full.nodes is None else list[NodeReport]()
    full = structs.replace(full, dag=None)
    return structs.replace(full, cause=cause, evidence=[], advice=[], timeline=[], nodes=nodes)
