"""What is found out about one job, before it is known which other jobs share its cause."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from kuntur.formats import words
from kuntur.model.tickets import Evidence
from kuntur.protocol.why import Finding, Wait

REQUEST_CLAUSE = re.compile(r"TARGET\.(\w+) >= Request\1", re.IGNORECASE)  # as submit adds them

_LONGEST_QUOTE = 300
_BYTES_IN_UNIT = {"memory": 2**20, "disk": 2**10}
_NOUNS = {"cpus": "core", "gpus": "GPU"}
_PATH_OR_NUMBER = re.compile(r"/\S+|\d+")


class Command(NamedTuple):
    """A command line that still needs its jobs, which go between `program` and `arguments`."""

    program: str
    arguments: tuple[str, ...] = ()


class Remedy(NamedTuple):
    text: str
    commands: Sequence[Command | str] = ()
    submit_lines: Sequence[str] = ()

    def is_an_edit(self) -> bool:
        return any(isinstance(each, Command) and each.arguments for each in self.commands)


class Diagnosis(NamedTuple):
    cause: str
    evidence: Sequence[Finding] = ()
    remedies: Sequence[Remedy] = ()
    waits_for: Wait | None = None


RELEASE, REMOVE = Command("kuntur release"), Command("kuntur rm")
GIVE_UP = Remedy("To give up:", [REMOVE])
SEE_MACHINES = Remedy("To see the machines:", ["kuntur status"])
END_DRAIN = Remedy("To end the drain:", ["kuntur drain --cancel"])
CHECKED_AGAIN = Remedy("This changes with time, and is checked again every second.")
IN_PLACE = "Or mend it in the queue (`kuntur shims` installs condor_qedit):"


def edit(attribute: str, value: str) -> Command:
    return Command("condor_qedit", (attribute, value))


def shortened(text: str) -> str:
    half = _LONGEST_QUOTE // 2
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:half]} ... {text[-half:]}"


def sentence(text: str) -> str:
    return text if text.endswith((".", "?", "!")) else f"{text}."


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


def in_sentence(text: str) -> str:
    """A reason as part of another sentence. Names such as START keep their capitals."""
    first = text.partition(" ")[0]
    return (text[:1].lower() + text[1:] if first.istitle() else text).removesuffix(".")


@lru_cache(maxsize=64)
def pattern(reason: str) -> str:
    """The same for reasons that differ only in paths and numbers."""
    return _PATH_OR_NUMBER.sub("#", reason)


def amount(resource: str, number: float) -> str:
    """Such as `2 GiB` or `4 cores`, from the units that ads use."""
    key = resource.lower()
    if key in _BYTES_IN_UNIT:
        return words.byte_size(number * _BYTES_IN_UNIT[key])
    if key in _NOUNS:
        return f"{number:,.10g} {_NOUNS[key]}{'' if number == 1 else 's'}"
    return f"{number:,.10g} {resource}"


def resource_noun(resource: str) -> str:
    key = resource.lower()
    return key if key in _BYTES_IN_UNIT else f"{_NOUNS[key]}s" if key in _NOUNS else resource


def request_line(resource: str, number: int) -> str:
    """The line of a submit file that asks for exactly this much."""
    key, suffix = resource.lower(), ""
    if key in _BYTES_IN_UNIT:
        size = number * _BYTES_IN_UNIT[key]
        units = (("GB", 2**30), ("MB", 2**20), ("KB", 2**10))
        suffix, number = next((unit, size // each) for unit, each in units if not size % each)
    return f"request_{key} = {number}{suffix}"


def expression_findings(evidence: Evidence | None, name: str = "The expression") -> list[Finding]:
    """The expression behind a cause, and the values that it read then."""
    if evidence is None or not evidence.expression:
        return []
    details = [f"{attribute} was {value}" for attribute, value in evidence.values.items()]
    return [Finding(f"{name} is `{shortened(evidence.expression)}`.", details, evidence.values)]
