"""Warn of settings that Kuntur does not read, where their author would expect an effect."""

import re
from collections.abc import Iterator

from kuntur.errors import KunturError
from kuntur.formats.config import knobs
from kuntur.formats.config.defaults import STOCK_MACROS
from kuntur.formats.config.knob import REGISTRY
from kuntur.formats.macros import Definition, MacroTable, values

ATTRIBUTE_LISTS = ("STARTD_ATTRS", "SUBMIT_ATTRS")
"""Knobs whose words name other macros, which become attributes."""

# HTCondor's knobs that change what happens to jobs, and the values that ask for nothing.
# One that Kuntur declares is applied, and so is never looked up here.
_OFF = ("false", "0")
_WOULD_AFFECT_JOBS: dict[str, tuple[str, ...]] = {
    "START_(LOCAL|SCHEDULER|VANILLA)_UNIVERSE": ("true",),
    "PREEMPTION_REQUIREMENTS|STARTD_(LATCH_EXPRS|SLOT_ATTRS)|CONSUMPTION_.*": _OFF,
    "USER_JOB_WRAPPER|JOB_RENICE_INCREMENT|CLASSAD_USER_MAP.*": _OFF,
    "MOUNT_UNDER_SCRATCH|ASSIGN_CPU_AFFINITY|USE_PID_NAMESPACES|.*_HOOK_.*": _OFF,
    r"SLOT(_TYPE_)?\d+_.*|SHARED_MACHINE_RESOURCE_.*|MODIFY_REQUEST_EXPR_.*": _OFF,
    "(WANT_SUSPEND|SUSPEND|CONTINUE|PREEMPT|WANT_VACATE|KILL)_VANILLA": (),
    "CLASSAD_ENABLE_USER_HOME": ("true", "1"),
    "ENVIRONMENT_VALUE_FOR_UNASSIGNED.*": ("10000",),
    "CGROUP_MEMORY_LIMIT_POLICY": ("none",),
    "SOFT_UID_DOMAIN|ENCRYPT_EXECUTE_DIRECTORY|NO_JOB_NETWORKING|NAMED_CHROOT": _OFF,
    "TRUST_(LOCAL_)?UID_DOMAIN|STARTER_SETS_HOME_ENV": ("true", "1"),
    "SYSTEM_ON_(EXIT_(HOLD|REMOVE)|VACATE_COOL_DOWN)|PER_JOB_HISTORY_DIR": _OFF,
    "SYSTEM_MAX_RELEASES": ("-1",),
    "(JOB_TRANSFORM|SUBMIT_REQUIREMENT)_NAMES|(STARTD|SCHEDD)_CRON_JOBLIST": (),
    "(STARTD|SUBMIT)_(ATTRS|EXPRS)|APPEND_(REQ|RANK).*|DEFAULT_RANK.*|JOB_DEFAULT_.*": (),
    "MAX_JOBS_RUNNING": (),
    r"RUN_FILETRANSFER_PLUGINS_WITH_ROOT|ENABLE_HTTP_PUBLIC_FILES|\w+_TEST_URL": _OFF,
    "MAX_CONCURRENT_UPLOADS_PER_USER|FILE_TRANSFER_DISK_LOAD_THROTTLE": _OFF,
    "FLOCK_TO|JOB_ROUTER_ROUTE_NAMES": (),
    "NEGOTIATOR_(PRE|POST)_JOB_RANK|GROUP_SORT_EXPR": (),
    "NEGOTIATOR_(SLOT|SLOT_POOLSIZE|SUBMITTER|JOB)_CONSTRAINT": ("true",),
    "NEGOTIATOR_(USE_SLOT_WEIGHTS|STRICT_ENFORCE_QUOTA)": ("true", "1"),
    "GROUP_DYNAMIC_MACH_CONSTRAINT": ("true",),
    "NEGOTIATOR_DISCOUNT_SUSPENDED_RESOURCES": _OFF,
}
_HISTORY_FILES = re.compile("max_history_(log|rotations)|rotate_history_(daily|monthly)")
_ABOUT_ACCESS = re.compile("allow_|deny_|^queue_|_job_attrs|^sec_|certificate")
_POLICY_NEEDS = {"suspend": "WANT_SUSPEND", "want_hold": "PREEMPT"}
# Other knobs of HTCondor's that are a letter or two away from one of ours.
_NOT_TYPOS = re.compile(
    r"lock|startd|starter|submit|.*_(log|debug)|.*_(min|max)_.*|default_domain_name"
)
_PREFIX = re.compile(r"(schedd|startd|starter|shadow|negotiator|collector|master|tool|submit)\.")


def advise(table: MacroTable) -> Iterator[str]:
    definitions = table.definitions()
    in_use = _names_in_use(table)
    for definition in definitions:
        key = _PREFIX.sub("", definition.name.lower(), count=1)
        if futile := _futile_slots(table, key, definition) or _futile_policy(table, key):
            yield f"{definition.where}: {futile}"
        if _ABOUT_ACCESS.search(key):
            from kuntur.formats.config.access_lists import advise_on_access

            for advice in advise_on_access(key.upper(), _expanded(table, definition).strip()):
                yield f"{definition.where}: {advice}"
        if key in REGISTRY or key in STOCK_MACROS or _is_applied_to_slots(key, in_use):
            continue
        if _HISTORY_FILES.fullmatch(key):
            yield (
                f"{definition.where}: Kuntur does not apply {definition.name}, since its history "
                "is not a file. Limit it with MAX_HISTORY_DAYS or MAX_HISTORY_JOBS."
            )
        elif _would_affect_jobs(table, key, definition):
            yield (
                f"{definition.where}: Kuntur does not apply {definition.name}, "
                "so jobs run as if it were not set."
            )
        elif key not in in_use and not table.was_used(key) and (meant := _near_miss(key)):
            yield (
                f"{definition.where}: {definition.name} is not a knob, and nothing uses it. "
                f"Did you mean {meant}?"
            )


def _is_applied_to_slots(key: str, in_use: set[str]) -> bool:
    overrides = (knobs.SLOT_TYPE_OVERRIDE, knobs.SLOT_OVERRIDE)
    if any(family.match(key) for family in knobs.families() if family not in overrides):
        return True
    allowed = in_use | {knob.name.lower() for knob in (*knobs.PER_SLOT, knobs.STARTD_ATTRS)}
    return any((match := family.match(key)) and match[2] in allowed for family in overrides)


def _futile_slots(table: MacroTable, key: str, definition: Definition) -> str | None:
    if not definition.value or not ("slot" in key or "gpu" in key):
        return None
    if "gpu" in key and (sharing := re.search(r"-(repeat|divide)\b", definition.value)):
        return f"Kuntur does not apply {sharing[0]}: each GPU goes to one job at a time."
    counts = {
        match[1]: values.as_integer(_expanded(table, other)) or 0
        for other in table.definitions()
        if (match := knobs.NUM_SLOTS_TYPE.match(other.name.rpartition(".")[2]))
    }
    if (match := knobs.SLOT_TYPE.match(key)) and match[1] not in counts:
        return f"{definition.name} makes no slot, since NUM_SLOTS_TYPE_{match[1]} is not set."
    typed = sum(counts.values())
    if key == "num_slots" and typed and typed != values.as_integer(_expanded(table, definition)):
        return "NUM_SLOTS has no effect, since a NUM_SLOTS_TYPE_<N> is set."
    return None


def _futile_policy(table: MacroTable, key: str) -> str | None:
    def is_never_true(name: str) -> bool:
        variants = [
            d for d in table.definitions() if re.search(rf"(^|\.|\d_){name}$", d.name, re.I)
        ]
        return all(_expanded(table, d).strip().lower() in ("", *_OFF) for d in variants)

    if key in _POLICY_NEEDS and not is_never_true(key) and is_never_true(_POLICY_NEEDS[key]):
        return f"{key.upper()} has no effect, since {_POLICY_NEEDS[key]} is never true."
    return None


def _expanded(table: MacroTable, definition: Definition) -> str:
    try:
        return table.expand(definition.value, definition.where)
    except KunturError:  # an unusable value matters only to what reads it
        return definition.value


def _names_in_use(table: MacroTable) -> set[str]:
    names = set()
    for definition in table.definitions():
        names.update(re.findall(r"\$\w*\(\s*([\w.]+)", definition.value.lower()))
        if definition.name.upper().endswith(("_ATTRS", "_EXPRS")):
            names.update(re.findall(r"[\w.]+", _expanded(table, definition).lower()))
    return names


def _would_affect_jobs(table: MacroTable, key: str, definition: Definition) -> bool:
    for pattern, harmless in _WOULD_AFFECT_JOBS.items():
        if re.fullmatch(pattern, key.upper()):
            value = "".join(_expanded(table, definition).lower().split())
            if value in values.BOOLEAN_WORDS:
                value = str(values.BOOLEAN_WORDS[value]).lower()
            return bool(value) and value not in harmless
    return False


def _near_miss(key: str) -> str | None:
    import difflib

    if _NOT_TYPOS.fullmatch(key):
        return None
    number = re.search(r"\d+", key)
    names = {
        name.lower(): name
        for knob in REGISTRY.values()
        if "<" not in (name := knob.name.replace("<N>", number[0] if number else "1"))
    }
    for known in difflib.get_close_matches(key, names, cutoff=0.75):
        blocks = difflib.SequenceMatcher(None, key, known).get_matching_blocks()
        wrong_letters = max(len(key), len(known)) - sum(block.size for block in blocks)
        if wrong_letters <= (1 if len(known) < 8 else 2):
            return names[known]
    return None
