"""What becomes of a setting in Kuntur. Warnings and `kuntur config` share this one answer."""

import re
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from kuntur.errors import KunturError
from kuntur.formats.config import knobs
from kuntur.formats.config.defaults import STOCK_MACROS
from kuntur.formats.config.detected import detect
from kuntur.formats.config.knob import REGISTRY, Knob
from kuntur.formats.config.sharing import heeds_negotiator_prefix
from kuntur.formats.macros import Definition, MacroTable, values
from kuntur.formats.words import series

Status = Literal["applies", "macro", "not needed", "unsupported", "unknown"]

READERS = {"server": ("SCHEDD",), "worker": ("STARTER", "STARTD"), "commands": ("TOOL",)}
"""Who reads the configuration, and under which prefixes."""

_OTHER_PREFIXES = {
    "COLLECTOR": "SCHEDD",
    "NEGOTIATOR": "SCHEDD",
    "SHADOW": "SCHEDD",
    "SUBMIT": "TOOL",
    "DAGMAN": "TOOL",
}
_USUAL_DAEMONS = {"MASTER", "COLLECTOR", "NEGOTIATOR", "SCHEDD", "STARTD", "SHARED_PORT"}
# These are read where they are needed, and have no type or default to declare.
_UNDECLARED = re.compile(
    r"network_hostname|default_domain_name|gpu_discovery_extra|submit_template_\w+"
    r"|docker_volume_dir_\w+|detected_\w+|subsystem|localname|config_root"
)
_LISTS_ATTRIBUTES = re.compile(r"(.*[._])?(startd|submit)_attrs")
_REFERENCE = re.compile(r"\$(\w*)\(\s*([\w.]+)(:?)")


class Verdict(NamedTuple):
    status: Status
    reason: str = ""
    knob: Knob[Any] | None = None
    meant: str | None = None  # what an unknown name nearly matches


class Judge:
    def __init__(self, table: MacroTable) -> None:
        self._table = table
        self._users: dict[str, list[str]] = {}
        self._attributes: dict[str, str] = {}
        for definition in table.definitions():
            used = [name for _, name, _ in _REFERENCE.findall(definition.value)]
            if definition.name.upper().endswith(("_ATTRS", "_EXPRS")):
                listed = re.findall(r"[\w.]+", expanded(table, definition).lower())
                used += listed
                if _LISTS_ATTRIBUTES.fullmatch(definition.name.lower()):
                    self._attributes |= dict.fromkeys(listed, definition.name)
            for key in dict.fromkeys(name.lower() for name in used):
                self._users.setdefault(key, []).append(definition.name)

    def verdict(self, definition: Definition) -> Verdict:
        prefix, name = split_prefix(definition.name)
        verdict = self._unprefixed(name, definition)
        is_heeded = not prefix or any(prefix in prefixes for prefixes in READERS.values())
        if is_heeded or verdict.status != "applies":
            return verdict
        if prefix == "NEGOTIATOR" and verdict.knob and heeds_negotiator_prefix(verdict.knob):
            return verdict
        if instead := _OTHER_PREFIXES.get(prefix):
            return Verdict("unsupported", f"nothing here is {prefix}. Write {instead}.{name}")
        if prefix in _daemons():
            return Verdict("not needed", f"nothing here is {prefix}")
        return Verdict("unsupported", "a prefix must be SCHEDD, STARTD, STARTER or TOOL")

    def _unprefixed(self, name: str, definition: Definition) -> Verdict:
        key = name.lower()
        if key in REGISTRY:
            return Verdict("applies", knob=REGISTRY[key])
        if key in self._attributes:
            return Verdict("applies", f"{self._attributes[key]} lists it")
        if _UNDECLARED.fullmatch(key):
            return Verdict("applies")
        if key == "daemon_list" and (others := self._other_daemons(definition)):
            return Verdict("unsupported", f"nothing here takes the place of {series(others)}")
        if (key in STOCK_MACROS or detect(key)) and key != "daemon_list":
            return Verdict("macro", "it replaces a built-in macro")

        from kuntur.formats.config import foreign

        found = foreign.by_name(name)
        if not found and (family := self._family(key, definition)):
            return Verdict("applies", knob=family)
        if found := found or foreign.by_pattern(name):
            if not found.is_unsupported:
                return Verdict("not needed", found.reason)
            if self._asks_for_nothing(definition, found.harmless):
                return Verdict("not needed", "this value asks for what Kuntur does anyway")
            return Verdict("unsupported", found.reason)
        if users := self._users.get(key) or self._users.get(definition.name.lower()):
            return Verdict("macro", f"used by {first_few(users)}")
        if self._table.was_used(key):
            return Verdict(
                "macro", "used by an `if`, `include` or `use`, or by way of another name"
            )
        return Verdict("unknown", "it is not a knob, and nothing uses it", meant=near_miss(name))

    def _family(self, key: str, definition: Definition) -> Knob[Any] | None:
        for family in knobs.families():
            if family in (knobs.SLOT_TYPE_OVERRIDE, knobs.SLOT_OVERRIDE) or not family.match(key):
                continue
            is_a_helper = family is knobs.CONCURRENCY_LIMIT and key in self._users
            if not is_a_helper or values.as_real(expanded(self._table, definition)) is not None:
                return family
        own = {knob.name.lower() for knob in (*knobs.PER_SLOT, knobs.STARTD_ATTRS)}
        for family in (knobs.SLOT_TYPE_OVERRIDE, knobs.SLOT_OVERRIDE):
            if match := family.match(key):
                if match[2] in own:
                    return REGISTRY[match[2]]
                if match[2] in self._attributes:
                    return family
        return None

    def _other_daemons(self, definition: Definition) -> list[str]:
        listed = values.split_words(expanded(self._table, definition).upper())
        return [name for name in dict.fromkeys(listed) if name not in _USUAL_DAEMONS]

    def _asks_for_nothing(self, definition: Definition, harmless: tuple[str, ...]) -> bool:
        def plain(text: str) -> str:
            text = {"0": "false", "1": "true"}.get(text, text)
            return str(values.BOOLEAN_WORDS.get(text, text)).lower()

        value = "".join(expanded(self._table, definition).lower().split())
        return not value or plain(value) in map(plain, harmless)


def first_few(names: list[str]) -> str:
    return series([*names[:3], f"{len(names) - 3} more"] if len(names) > 4 else names)


def split_prefix(name: str) -> tuple[str, str]:
    """`STARTD.X` gives both parts. The dot in `GROUP_QUOTA_a.b` is part of the name."""
    prefix, dot, rest = name.partition(".")
    if dot and (rest.lower() in REGISTRY or prefix.upper() in _daemons()):
        return prefix.upper(), rest
    return "", name


def _daemons() -> list[str]:
    from kuntur.formats.config.foreign.unneeded import DAEMONS

    return DAEMONS


def references(text: str) -> list[str]:
    """The names in each plain `$(NAME)`: one with no default and no function."""
    found = _REFERENCE.findall(text.replace("$$(", "("))
    return [name for function, name, default in found if not (function or default)]


def expanded(table: MacroTable, definition: Definition) -> str:
    try:
        return table.expand(definition.value, definition.where)
    except KunturError:  # an unusable value matters only to what reads it
        return definition.value


@lru_cache(maxsize=4096)
def near_miss(name: str) -> str | None:
    """The knob that is a letter or two away: Kuntur's own if there is one, else HTCondor's."""
    import difflib

    from kuntur.formats.config import foreign

    key, number = name.lower(), re.search(r"\d+", name)
    own = [knob.name.replace("<N>", number[0] if number else "1") for knob in REGISTRY.values()]
    cutoff = max(0.75, 1 - 3 / (len(key) + 1))  # spares difflib the hopeless ones
    for candidates in (own, foreign.names()):
        names = {
            each.lower(): each
            for each in candidates
            if "<" not in each and abs(len(each) - len(key)) <= 2
        }
        for known in difflib.get_close_matches(key, names, cutoff=cutoff):
            blocks = difflib.SequenceMatcher(None, key, known).get_matching_blocks()
            wrong_letters = max(len(key), len(known)) - sum(block.size for block in blocks)
            if wrong_letters <= (1 if len(known) < 8 else 2):
                return names[known]
    return None
