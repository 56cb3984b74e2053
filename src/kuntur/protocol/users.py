"""What `kuntur users` shows and changes. Amounts are weights: cores, unless SLOT_WEIGHT is set."""

from typing import Literal

from msgspec import Struct

ROUTE = "/users"


class UserShare(Struct, frozen=True, kw_only=True):
    """A user, or a user within a group."""

    name: str
    group: str
    effective_priority: float
    real_priority: float
    factor: float
    in_use: float
    share: float  # what it is due, given what everybody asks for
    running: int
    idle: int
    accumulated: float  # weight times seconds
    first_used: float | None
    last_used: float | None
    floor: float | None
    ceiling: float | None


class GroupShare(Struct, frozen=True, kw_only=True):
    """The sums include its subgroups, but those of `<none>` are of the jobs without a group."""

    name: str
    configured_quota: float
    is_dynamic: bool
    quota: float
    own_quota: float  # what its subgroups leave
    accepts_surplus: bool
    regroups: bool
    effective_priority: float
    real_priority: float  # the sum of its users'
    factor: float
    in_use: float
    share: float
    requested: float  # by running and idle jobs
    running: int
    idle: int
    accumulated: float


class LimitUse(Struct, frozen=True):
    name: str
    in_use: float
    maximum: float | None
    idle: int  # the jobs that ask for it by name


class Shares(Struct, frozen=True):
    when: float
    pool_size: float
    users: list[UserShare]
    groups: list[GroupShare]
    limits: list[LimitUse]


class Adjustment(Struct, frozen=True, forbid_unknown_fields=True):
    """Each setting stays as it is if None, and is taken back by "default"."""

    users: list[str]
    factor: float | Literal["default"] | None = None
    floor: float | Literal["default"] | None = None
    ceiling: float | Literal["default"] | None = None
    real_priority: float | None = None
    reset_usage: bool = False
    forget: bool = False


class Adjusted(Struct, frozen=True):
    users: list[str]  # in full
    unknown: list[str]  # those of them that have never had a job
