"""The bodies of the HTTP API's requests and answers. `docs/api.md` lists the routes."""

from typing import Literal

from msgspec import Struct

PREFIX = "/api/v1"
MAX_REQUEST_BYTES = 16 * 2**20  # also the limit on each line of a submission
SERVERS_HEADER = "Kuntur-Servers"  # in each answer of a pool that has a standby
MAX_SERVERS = 8  # that it lists, and that its reader keeps
MAX_IDS = 200_000

# An ad as JSON: plain literals as they are, anything else as {"expr": "<ClassAd text>"}.
WireAd = dict[str, bool | int | float | str | dict[str, str]]

Action = Literal["hold", "release", "remove", "suspend", "continue", "vacate"]
Result = Literal["changed", "already", "wrong_status"]  # as `Outcome` counts them


class Problem(Struct, frozen=True, omit_defaults=True):
    """The body of every refusal."""

    cause: str
    remedy: str | None = None


class PoolStatus(Struct, frozen=True):
    version: str
    workers: int  # connected, and so able to take jobs
    queued: int
    servers: list[str] = []  # if there are several; the active one first


class Reconfigured(Struct, frozen=True):
    """Which changed knobs are now in force, and which wait for a restart."""

    applied: list[str]
    need_restart: list[str]
    problems: list[str] = []  # of the workers that keep their earlier settings


class Reservation(Struct, frozen=True):
    """A cluster id that no one else will get."""

    cluster: int
    must_spool: bool = False  # the server cannot reach the caller's files


class ClusterLine(Struct, frozen=True, tag="cluster"):
    """In a submission: opens a cluster, with the attributes that its jobs share."""

    id: int
    ad: WireAd


class JobsLine(Struct, frozen=True, tag="jobs"):
    """In a submission: what the open cluster's next jobs have of their own."""

    ads: list[WireAd]


class EndLine(Struct, frozen=True, tag="end"):
    """Closes a submission. Without it, nothing is queued."""


SubmissionLine = ClusterLine | JobsLine | EndLine


class Selection(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Those of `jobs` (all, if empty) that meet the constraint. An id is `12` or `12.3`."""

    jobs: list[str] = []
    constraint: str | None = None


class Search(Selection, frozen=True):
    """With `attributes`, an ad holds only those and the ones that they refer to."""

    attributes: list[str] | None = None
    limit: int | None = None
    mine: bool = False  # only the caller's own jobs
    folded: bool = False  # see JobPage


class JobPage(Struct, frozen=True, omit_defaults=True):
    """A line of a search's answer. A job is its cluster's ad, given once in this page or an
    earlier one, under its own attributes. The last page has `end`, or a `problem`.

    In a folded search, `repeats` gives for a place in `jobs` how many jobs follow that one, with
    the next ProcIds, and differ from it in no other attribute that was asked for."""

    clusters: dict[int, WireAd] = {}
    jobs: list[tuple[int, WireAd]] = []
    end: bool = False
    problem: Problem | None = None
    repeats: dict[int, int] = {}


class Headcount(Struct, frozen=True):
    """How many queued jobs have each JobStatus. The scheduler universe is counted apart."""

    jobs: dict[int, int]
    runners: dict[int, int]


class Totals(Struct, frozen=True):
    everyone: Headcount
    mine: Headcount


class Act(Selection, frozen=True, kw_only=True):
    action: Action
    reason: str | None = None
    subcode: int = 0
    force: bool = False  # kill at once; in a removal, also override `leave_in_queue`


class Edit(Selection, frozen=True, kw_only=True):
    attributes: WireAd


class Outcome(Struct, frozen=True):
    """What an action did to the queued jobs that it selected. All zero: there were none."""

    changed: int = 0
    already: int = 0  # held or removed before
    wrong_status: int = 0  # such as releasing a job that is not held


class Wait(Struct, frozen=True, forbid_unknown_fields=True):
    """Answer once these jobs (the caller's queued ones, if empty) settle, or at the timeout."""

    jobs: list[str] = []
    timeout: float = 0.0


class Progress(Struct, frozen=True):
    """How many of the chosen jobs are in each state.

    `failed` jobs completed with a signal or a failing exit code. `unmatchable` counts those idle
    jobs that fit no machine, limit or quota even when it is empty, and `obstacles` says why.
    `settled` means that nothing more will happen unless someone acts: each job has ended, is held
    or is unmatchable.
    """

    idle: int = 0
    starting: int = 0
    running: int = 0  # the suspended ones too
    held: int = 0
    succeeded: int = 0
    failed: int = 0
    removed: int = 0
    unmatchable: int = 0
    obstacles: list[str] = []
    settled: bool = False
    suspended: int = 0
    delays: list[str] = []  # what keeps the other idle jobs waiting

    @property
    def ended(self) -> int:
        return self.succeeded + self.failed + self.removed

    @property
    def total(self) -> int:
        return self.idle + self.starting + self.running + self.held + self.ended


class Follow(Struct, frozen=True, forbid_unknown_fields=True):
    """Ask for events after a cursor, waiting up to `timeout` for the first."""

    jobs: list[str] = []
    after: int = 0
    timeout: float = 0.0
