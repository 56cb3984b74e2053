"""Which attributes of a job a submit or an edit may not set."""

import re
from collections.abc import Iterable

from kuntur.classad import UNDEFINED, ClassAd, Expr, Value
from kuntur.errors import PoolError

_IDENTITY = ("Owner", "User", "ClusterId", "GlobalJobId", "TotalSubmitProcs", "IsSpooled")
OWNED_ATTRIBUTES = (*_IDENTITY, "QDate", "EnteredCurrentStatus")
"""The server sets these in a new job, whatever the submit says."""

_IMMUTABLE = (*_IDENTITY, "ProcId", "MyType", "TargetType", "JobUniverse", "OsUser")
# What HTCondor takes from a submitter's credentials, so that policies believe it.
_SECURE = """
    OsUser x509UserProxySubject x509UserProxyEmail x509UserProxyVOName x509UserProxyFirstFQAN
    x509UserProxyFQAN AuthTokenSubject AuthTokenIssuer AuthTokenGroups AuthTokenId AuthTokenScopes
    AuthTokenProject
"""
# The server's bookkeeping, on which a site's policy and accounts rest. A submit starts it at zero.
_BOOKKEEPING = re.compile(
    r"""
    Num(JobStarts|JobMatches|JobCompletions|JobReconnects|ShadowStarts|ShadowExceptions|Restarts
        |Ckpts|SystemHolds|(Holds|Vacates)(ByReason)?)
    | JobRunCount | ShadowBday | LastMatchTime | LastVacateTime | CompletionDate
    | Job(Current|Last)?StartDate | JobCurrentStartExecutingDate | JobMaterializeDate
    | JobDisconnectedDate | JobLeaseExpiration | LastJobLeaseRenewal
    | TotalJobReconnectAttempts | JobCurrentReconnectAttempt
    | (Last)?RemoteWallClockTime | (Cumulative)?Remote(User|Sys)Cpu
    | (Committed|Cumulative)(Slot|Suspension)Time | CommittedTime
    | TotalSuspensions | LastSuspensionTime | Activation\w*Duration
    | ResidentSetSize | ProportionalSetSizeKb | MemoryUsage | CpusUsage | Bytes(Sent|Recvd)
    | (Cpus|Memory|Disk|GPUs)Provisioned | MachineAttr(Cpus|SlotWeight)\d+
    | (Last)?RemoteHost | RemoteSlotID | StartdIpAddr | CurrentHosts
    | (Last|All)?RemoteHosts | Scheduler | FirstNode | NumFailedNodes
    | (Last)?HoldReason(Sub)?Code | VacateReason(Sub)?Code
    | InitialWaitDuration | CumulativeTransferTime | Num(In|Out)putTransferStarts
    | Transferring(In|Out)put | TransferQueued | (ResidentSetSize|ImageSize|DiskUsage)_RAW
    | ToE | Exit(Code|Signal|BySignal|Status)
    | Stage(In|Out)(Start|Finish) | CheckpointNumber | UnreadableRecord
    """,
    re.IGNORECASE | re.VERBOSE,
)
_ESTIMATED_AT_SUBMIT = ("QDate", "EnteredCurrentStatus", "ImageSize", "DiskUsage")
_HOLDS_AT_SUBMIT = (15, 16)  # submitted on hold, and spooling


class Protection:
    """A personal pool's owner may set all but what the queue itself depends on."""

    def __init__(self) -> None:
        self.configure(is_shared=False)

    def configure(
        self,
        *,
        is_shared: bool,
        immutable: Iterable[str] = (),
        protected: Iterable[str] = (),
        secure: Iterable[str] = (),
    ) -> None:
        self._immutable = _lower([*_IMMUTABLE, *immutable])
        self._protected = _lower([*_ESTIMATED_AT_SUBMIT, *protected])
        self._secure = _lower([*(_SECURE.split() if is_shared else ()), *secure])

    def check_submitted(self, ad: ClassAd, *, is_administrator: bool) -> None:
        """Raises a PoolError if a new cluster's or job's own ad sets what the caller may not."""
        if is_administrator and not self._secure:
            return
        for name, value in ad.own_items():
            if name.lower() in self._secure:
                kind = "secure"
            elif is_administrator or not _BOOKKEEPING.fullmatch(name) or _is_fresh(name, value):
                continue
            else:
                kind = "protected"
            raise PoolError(
                f'a submit may not set the {kind} attribute "{name}"',
                remedy="No jobs were submitted. Take it out, or give it another name.",
            )

    def has_limited_values(self, name: str) -> bool:
        """Does it depend on the value whether a submit may set this?"""
        return _BOOKKEEPING.fullmatch(name) is not None

    def check_edited(self, names: Iterable[str], *, is_administrator: bool) -> None:
        """In HTCondor's words."""
        for name in names:
            key = name.lower()
            if key in self._immutable or key in self._secure:
                kind = "immutable" if key in self._immutable else "secure"
                raise PoolError(f'Update of {kind} attribute "{name}" is not allowed.')
            if key == "jobstatus":
                raise PoolError(
                    f'Update of attribute "{name}" is not allowed.',
                    remedy="Hold, release or remove the job instead.",
                )
            if not is_administrator and (key in self._protected or _BOOKKEEPING.fullmatch(name)):
                raise Protected(
                    f'Update of protected attribute "{name}" is not allowed.',
                    remedy="That needs the right ADMINISTRATOR.",
                )


class Protected(PoolError):
    """Only an administrator may make the edit."""


def _is_fresh(name: str, value: Value | Expr) -> bool:
    if name.lower() == "holdreasoncode" and value in _HOLDS_AT_SUBMIT:
        return True
    return value is UNDEFINED or (isinstance(value, int | float) and value == 0)


def _lower(names: Iterable[str]) -> frozenset[str]:
    return frozenset(name.lower() for name in names)
