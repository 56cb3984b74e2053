"""Read the knobs that say how a pool is shared, and check that they agree with each other."""

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from kuntur.errors import ConfigError, KunturError
from kuntur.formats.config import knobs
from kuntur.formats.config.knob import REGISTRY, Knob
from kuntur.formats.config.knobs import shares

if TYPE_CHECKING:
    from kuntur.classad import Expr
    from kuntur.formats.config.config import Config

T = TypeVar("T")

_GROUP_NAME = re.compile(r"[\w-]+(\.[\w-]+)*", re.ASCII)
_DAEMON_PREFIX = re.compile(r"^(negotiator|schedd)\.", re.IGNORECASE)
# HTCondor's own knobs with that ending, which need not be numbers.
_NO_CONCURRENCY_LIMIT = re.compile(r"DETECTED_|MAX_|.*(CPUS|SIZE|TIME|RATE|QUERY)_", re.IGNORECASE)
_TUNES_A_CYCLE = re.compile("GROUP_QUOTA_(MAX_ALLOCATION_ROUNDS|ROUND_ROBIN_RATE)", re.IGNORECASE)
_OF_A_GROUP = (
    knobs.GROUP_QUOTA_DYNAMIC,
    knobs.GROUP_QUOTA,
    knobs.GROUP_ACCEPT_SURPLUS_OF,
    knobs.GROUP_AUTOREGROUP_OF,
    knobs.GROUP_PRIO_FACTOR,
    knobs.GROUP_MEMBERS_OF,
)


class GroupRules(NamedTuple):
    name: str
    quota: float
    is_dynamic: bool
    accepts_surplus: bool
    regroups: bool
    factor: float | None
    members: tuple[str, ...]


class SharingRules(NamedTuple):
    """The names of groups and limits are in lower case where they are keys."""

    halflife: float = float(knobs.PRIORITY_HALFLIFE.default)
    default_factor: float = float(knobs.DEFAULT_PRIO_FACTOR.default)
    nice_factor: float = float(knobs.NICE_USER_PRIO_FACTOR.default)
    remote_factor: float = float(knobs.REMOTE_PRIO_FACTOR.default)
    local_domain: str = ""
    nice_group: str = knobs.NICE_USER_ACCOUNTING_GROUP_NAME.default
    slot_weight: "Expr | None" = None  # None leaves it to each slot
    delegates: tuple[str, ...] = ()
    groups: Mapping[str, GroupRules] = {}  # each after its parent
    allows_oversubscription: bool = True
    limits: Mapping[str, float] = {}
    set_limits: Mapping[str, float] = {}
    default_limit: float | None = None
    most_running: int | None = None
    most_scheduler_jobs: int = int(knobs.MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER.default)
    reservation_seconds: float = float(knobs.RESERVATION_TIME.default)
    most_reserved: int | None = None

    def limit(self, name: str) -> tuple[float | None, str]:
        """The units of a concurrency limit, and the knob that says so."""
        family, dot, _ = name.partition(".")
        if name in self.limits:
            return self.limits[name], f"{name.upper()}_LIMIT"
        if dot and family in self.set_limits:
            return self.set_limits[family], f"CONCURRENCY_LIMIT_DEFAULT_{family.upper()}"
        return self.default_limit, "CONCURRENCY_LIMIT_DEFAULT"


def sharing_rules(config: "Config") -> SharingRules:
    """Raises a ConfigError for the first setting that cannot be used."""
    weight = _value(config, knobs.SLOT_WEIGHT)
    sets = {
        name.lower(): _value(config, knobs.CONCURRENCY_LIMIT_DEFAULT_OF.member(name))
        for name in _members(config, knobs.CONCURRENCY_LIMIT_DEFAULT_OF)
    }
    return SharingRules(
        halflife=_value(config, knobs.PRIORITY_HALFLIFE),
        default_factor=_value(config, knobs.DEFAULT_PRIO_FACTOR),
        nice_factor=_value(config, knobs.NICE_USER_PRIO_FACTOR),
        remote_factor=_value(config, knobs.REMOTE_PRIO_FACTOR),
        local_domain=_value(config, knobs.ACCOUNTANT_LOCAL_DOMAIN),
        nice_group=config[knobs.NICE_USER_ACCOUNTING_GROUP_NAME],
        slot_weight=None if str(weight).lower() == "cpus" else weight,
        delegates=_value(config, knobs.ACCOUNTING_DELEGATES),
        groups=_groups(config),
        allows_oversubscription=_value(config, knobs.NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION),
        limits=dict(_limits(config)),
        set_limits={name: units for name, units in sets.items() if units is not None},
        default_limit=_value(config, knobs.CONCURRENCY_LIMIT_DEFAULT),
        most_running=config[knobs.MAX_JOBS_RUNNING],
        most_scheduler_jobs=config[knobs.MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER],
        reservation_seconds=_value(config, knobs.RESERVATION_TIME),
        most_reserved=_value(config, knobs.MAX_RESERVED_MACHINES),
    )


def advise_on_groups(config: "Config") -> Iterator[str]:
    """Settings of groups that have no effect."""
    try:
        declared = {name.lower() for name in _value(config, knobs.GROUP_NAMES)}
    except ConfigError:
        return
    for definition in config.settings():
        name = _DAEMON_PREFIX.sub("", definition.name)
        match = next(filter(None, (family.match(name) for family in _OF_A_GROUP)), None)
        if match is None or not definition.value or _TUNES_A_CYCLE.fullmatch(name):
            continue
        if match[1].lower() not in declared:
            why = f"GROUP_NAMES does not list {match[1]}"
        elif knobs.GROUP_QUOTA_DYNAMIC.match(name) and config.origin(f"GROUP_QUOTA_{match[1]}"):
            why = f"GROUP_QUOTA_{match[1]} is set too"
        else:
            continue
        yield f"{definition.where}: {definition.name} has no effect, since {why}."


def heeds_negotiator_prefix(knob: Knob[Any]) -> bool:
    """Whether `sharing_rules` reads it, and takes `NEGOTIATOR.` before its name."""
    the_queues = (
        knobs.NICE_USER_ACCOUNTING_GROUP_NAME,
        knobs.MAX_JOBS_RUNNING,
        knobs.MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER,
    )
    return knob in vars(shares).values() and knob not in the_queues


def _as_set(config: "Config", knob: Knob[T]) -> Knob[T]:
    """The server is also the negotiator."""
    prefixed = f"NEGOTIATOR.{knob.name}"
    return knob.named(prefixed) if config.text(prefixed) else knob


def _value(config: "Config", knob: Knob[T]) -> T:
    return config[_as_set(config, knob)]


def _members(config: "Config", family: Knob[T]) -> list[str]:
    names = (_DAEMON_PREFIX.sub("", definition.name) for definition in config.settings())
    return [
        match[1] for name in names if name.lower() not in REGISTRY and (match := family.match(name))
    ]


def _limits(config: "Config") -> Iterator[tuple[str, float]]:
    for name in _members(config, knobs.CONCURRENCY_LIMIT):
        knob = knobs.CONCURRENCY_LIMIT.member(name)
        try:
            if (units := _value(config, knob)) is not None:
                yield name.lower(), units
        except ConfigError:
            mention = re.compile(rf"(?<![\w.]){re.escape(knob.name)}\b", re.IGNORECASE)
            is_a_helper = any(mention.search(each.value) for each in config.settings())
            if not (is_a_helper or _NO_CONCURRENCY_LIMIT.match(knob.name)):
                raise


def _groups(config: "Config") -> dict[str, GroupRules]:
    listing = _as_set(config, knobs.GROUP_NAMES)
    groups: dict[str, GroupRules] = {}
    for name in sorted(config[listing], key=str.lower):
        parent = name.rpartition(".")[0]
        if not _GROUP_NAME.fullmatch(name):
            remedy = "Use letters, digits and `_`, with a dot between a group and its subgroup."
            problem = KunturError(f"has `{name}`, which cannot name a group", remedy=remedy)
            raise config.unusable(listing.name, problem)
        if parent and parent.lower() not in groups:
            remedy = f"Add {parent} to the list, and give it a quota."
            problem = KunturError(f"has {name} but not its parent {parent}", remedy=remedy)
            raise config.unusable(listing.name, problem)
        fixed = _value(config, knobs.GROUP_QUOTA.member(name))
        fraction = _value(config, knobs.GROUP_QUOTA_DYNAMIC.member(name))
        inherited = (
            groups[parent.lower()].members if parent else _value(config, knobs.GROUP_MEMBERS)
        )
        groups[name.lower()] = GroupRules(
            name,
            quota=(fraction or 0.0) if fixed is None else fixed,
            is_dynamic=fixed is None and fraction is not None,
            accepts_surplus=_own_or_common(
                config, knobs.GROUP_ACCEPT_SURPLUS_OF.member(name), knobs.GROUP_ACCEPT_SURPLUS
            ),
            regroups=_own_or_common(
                config, knobs.GROUP_AUTOREGROUP_OF.member(name), knobs.GROUP_AUTOREGROUP
            ),
            factor=_value(config, knobs.GROUP_PRIO_FACTOR.member(name)),
            members=_value(config, knobs.GROUP_MEMBERS_OF.member(name)) or inherited,
        )
    return groups


def _own_or_common(config: "Config", own: Knob[bool], common: Knob[bool]) -> bool:
    return _value(config, own if config.text(_as_set(config, own).name) else common)
