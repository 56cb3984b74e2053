"""Warn of settings that Kuntur does not read, where their author would expect an effect."""

import re
from collections.abc import Iterator

from kuntur.formats.config import knobs
from kuntur.formats.config.verdicts import Judge, expanded, first_few, split_prefix
from kuntur.formats.macros import Definition, MacroTable, values

_OFF = ("false", "0")
_ACCESS_LIST = re.compile("(allow|deny)_(read|write|daemon|administrator)")
_POLICY_NEEDS = {"suspend": "WANT_SUSPEND", "want_hold": "PREEMPT"}


def advise_on_names(table: MacroTable) -> Iterator[str]:
    """Knobs with one reason share a warning, since a site may have dozens."""
    judge = Judge(table)
    unsupported: dict[str, list[Definition]] = {}
    for definition in table.definitions():
        name, where, verdict = definition.name, definition.where, judge.verdict(definition)
        if verdict.status == "unsupported":
            unsupported.setdefault(verdict.reason, []).append(definition)
        elif verdict.meant:
            yield (
                f"{where}: {name} is not a knob, and nothing uses it. Did you mean {verdict.meant}?"
            )
    for reason, group in unsupported.items():
        names = first_few([definition.name for definition in group])
        yield f"{group[0].where}: Kuntur does not apply {names}: {reason}."


def advise_on_values(table: MacroTable) -> Iterator[str]:
    for definition in table.definitions():
        key = split_prefix(definition.name)[1].lower()
        if futile := _futile_slots(table, key, definition) or _futile_policy(table, key):
            yield f"{definition.where}: {futile}"
        if _ACCESS_LIST.fullmatch(key):
            from kuntur.formats.config.access_lists import advise_on_list

            for advice in advise_on_list(key.upper(), expanded(table, definition)):
                yield f"{definition.where}: {advice}"


def _futile_slots(table: MacroTable, key: str, definition: Definition) -> str | None:
    if not definition.value or not ("slot" in key or "gpu" in key):
        return None
    if "gpu" in key and (sharing := re.search(r"-(repeat|divide)\b", definition.value)):
        return f"Kuntur does not apply {sharing[0]}: each GPU goes to one job at a time."
    counts = {
        match[1]: values.as_integer(expanded(table, other)) or 0
        for other in table.definitions()
        if (match := knobs.NUM_SLOTS_TYPE.match(other.name.rpartition(".")[2]))
    }
    if (match := knobs.SLOT_TYPE.match(key)) and match[1] not in counts:
        return f"{definition.name} makes no slot, since NUM_SLOTS_TYPE_{match[1]} is not set."
    typed = sum(counts.values())
    if key == "num_slots" and typed and typed != values.as_integer(expanded(table, definition)):
        return "NUM_SLOTS has no effect, since a NUM_SLOTS_TYPE_<N> is set."
    return None


def _futile_policy(table: MacroTable, key: str) -> str | None:
    def is_never_true(name: str) -> bool:
        variants = [
            d for d in table.definitions() if re.search(rf"(^|\.|\d_){name}$", d.name, re.I)
        ]
        return all(expanded(table, d).strip().lower() in ("", *_OFF) for d in variants)

    if key in _POLICY_NEEDS and not is_never_true(key) and is_never_true(_POLICY_NEEDS[key]):
        return f"{key.upper()} has no effect, since {_POLICY_NEEDS[key]} is never true."
    return None
