"""Read a site's configuration as each of Kuntur's processes would, and judge every setting.

Unlike loading, it goes on after a fault, writes nothing, and runs no command unless told to.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from kuntur.errors import ConfigError, KunturError
from kuntur.formats.config import foreign, knobs, templates
from kuntur.formats.config.config import Config
from kuntur.formats.config.knob import Knob
from kuntur.formats.config.places import Place
from kuntur.formats.config.slots.checking import check_slots
from kuntur.formats.config.sources import Sources
from kuntur.formats.config.verdicts import READERS, Status, Verdict, references, split_prefix
from kuntur.formats.macros import Definition, MacroTable, Reader
from kuntur.formats.macros.values import split_words

_WRITTEN_INTO = (knobs.LOCAL_DIR, knobs.SPOOL, knobs.LOG, knobs.EXECUTE, knobs.LIBEXEC)
_UNNEEDED_TEMPLATES = {
    "role": "`kuntur server` and `kuntur worker` choose what a machine runs",
    "security": "there is always TLS and a token, and ALLOW_* and DENY_* say who may do what",
}


class Finding(NamedTuple):
    """A setting, or with no value, a `use` line."""

    name: str
    value: str | None
    where: str
    status: Status
    reason: str


class Survey(NamedTuple):
    files: list[str]
    findings: list[Finding]
    errors: list[KunturError]  # each of which would keep a pool from starting
    warnings: list[str]
    notes: list[str]
    config: Config


def survey(
    parts: Sequence[tuple[str, str | None]],
    home: Path,
    environ: Mapping[str, str],
    *,
    run_commands: bool,
) -> Survey:
    """`parts` are as for `Sources.read_site`. With none, the pool's own sources are read."""
    surveyor = _Surveyor(run_commands=run_commands or not parts)
    if parts:
        name, text = parts[0]
        environ = {**environ, "KUNTUR_CONFIG": os.path.join(name, "") if text is None else name}
    readings = []
    for prefixes in READERS.values():
        sources = Sources(home, prefixes, environ, partial(_Lenient, surveyor))
        surveyor.attempt(partial(sources.read_site, parts) if parts else sources.read_all)
        readings.append(sources.config())
        surveyor.examine(readings[-1], prefixes)
    return surveyor.result(readings)


class _NotRun(ConfigError):
    pass


class _Lenient(Reader):
    def __init__(self, surveyor: "_Surveyor", table: MacroTable) -> None:
        super().__init__(table, templates=templates.find_template)
        self._surveyor = surveyor
        self.warnings = surveyor.warnings

    def fault(self, error: KunturError) -> None:
        self._surveyor.record(error)

    def run(self, command: str, where: str) -> str:
        outputs = self._surveyor.outputs
        if outputs is None:
            remedy = "Give --run-commands to check what it prints too."
            raise _NotRun(f"the command `{command}` was not run", where=where, remedy=remedy)
        if command not in outputs:
            outputs[command] = super().run(command, where)
        return outputs[command]

    def save(self, path: str, output: str, where: str) -> None:
        """A check leaves a site's files as they are."""


class _Surveyor:
    def __init__(self, *, run_commands: bool) -> None:
        self.outputs: dict[str, str] | None = {} if run_commands else None
        self.warnings: list[str] = []
        self._errors: dict[tuple[str | None, str], KunturError] = {}
        self._findings: dict[tuple[str, str], Finding] = {}

    def attempt(self, step: Callable[[], object]) -> None:
        try:
            step()
        except KunturError as error:
            self.record(error)

    def record(self, error: KunturError) -> None:
        if isinstance(error, _NotRun):
            self.warnings.append(f"{error.where}: {error.cause}. {error.remedy}")
        else:
            self._errors.setdefault((error.where, error.cause.lower()), _with_guess(error))

    def examine(self, config: Config, prefixes: Sequence[str]) -> None:
        judge = config.judge()
        for definition in config.settings():
            verdict = judge.verdict(definition)
            self._add(_finding(definition, verdict))
            prefix, name = split_prefix(definition.name)
            if prefix == "NEGOTIATOR" and "SCHEDD" in prefixes:
                name = definition.name
            if verdict.status == "applies" and config.definition(name) == definition:
                self.attempt(partial(_read_value, config, name, verdict.knob))
                self.warnings += _undefined_references(config, definition)
                if verdict.knob in _WRITTEN_INTO:
                    self.attempt(partial(self._look_at_folder, config, definition))
        for source in config.sources:
            if template := Place.of(source).template:
                self._add(_template_finding(template, source))
        config.check_knobs(self.attempt)
        if "STARTD" in prefixes:
            self.attempt(partial(_check_slots_here, config))
        self.attempt(lambda: self.warnings.extend(config.futile()))

    def _look_at_folder(self, config: Config, definition: Definition) -> None:
        folder = config.expand(definition.value, definition.where)
        if re.search(r"/(ht)?condor(/|$)", folder, re.IGNORECASE):
            self.warnings.append(
                f"{definition.where}: {definition.name} is {folder}, where Kuntur would write "
                "its own files. Choose a folder that HTCondor does not use."
            )

    def _add(self, finding: Finding) -> None:
        """A macro may be of use to one reader alone."""
        key = (finding.name.lower(), finding.where)
        if key not in self._findings or self._findings[key].status == "unknown":
            self._findings[key] = finding

    def result(self, readings: Sequence[Config]) -> Survey:
        files = list(dict.fromkeys(name for config in readings for name in config.files()))
        order = {name: number for number, name in enumerate(files)}

        def position(where: str | None) -> tuple[int, int]:
            place = Place.of(where or "")
            return order.get(place.file or "", len(order)), place.line or 0

        # What a template sets for its own ends is no concern of the site's.
        findings = [
            each
            for each in self._findings.values()
            if each.value is None
            or each.status in ("applies", "unsupported")
            or not Place.of(each.where).template
        ]
        findings.sort(key=lambda each: (*position(each.where), each.value is not None))
        said = tuple(
            f"{each.where}: "
            for each in findings
            if each.value is None and each.status == "unsupported"
        )
        warnings = [each for each in dict.fromkeys(self.warnings) if not each.startswith(said)]
        errors = sorted(self._errors.values(), key=lambda error: position(error.where))
        notes: list[str] = []
        self.attempt(lambda: notes.extend(_absent_sources(readings[0])))
        return Survey(files, findings, errors, warnings, notes, readings[0])


def _finding(definition: Definition, verdict: Verdict) -> Finding:
    reason = verdict.reason
    if verdict.meant:
        reason += f". Did you mean {verdict.meant}?"
    return Finding(*definition, verdict.status, reason)


def _template_finding(template: str, where: str) -> Finding:
    category, _, name = template.lower().partition(":")
    found = partial(Finding, f"use {template}", None, where)
    if not templates.is_applied(template):
        return found("unsupported", "jobs run as if this template were not used")
    if category != "role" and templates.find_template(category, name):
        return found("applies", "")
    otherwise = "it sets up a part of HTCondor that no job depends on"
    return found("not needed", _UNNEEDED_TEMPLATES.get(category, otherwise))


def _read_value(config: Config, name: str, knob: Knob[Any] | None) -> object:
    # What ends in _LIMIT need not be a concurrency limit, and `sharing_rules` tells them apart.
    if knob is None or knob is knobs.CONCURRENCY_LIMIT:
        return None if name.upper().startswith("SUBMIT_TEMPLATE_") else config.text(name)
    return config[knob.named(name)]


def _check_slots_here(config: Config) -> None:
    try:
        check_slots(config)
    except KunturError as error:
        note = "The slots were laid out for this machine, unless NUM_CPUS and MEMORY are set."
        error.remedy = f"{error.remedy or ''} {note}".strip()
        raise


def _undefined_references(config: Config, definition: Definition) -> Iterator[str]:
    """References, however indirect, to what only HTCondor has built in."""
    waiting, seen = [definition], set()
    while waiting:
        for name in references(waiting.pop().value):
            if name.upper() in seen:
                continue
            seen.add(name.upper())
            if found := config.definition(name):
                waiting += [found] * (Place.of(found.where).kind != "default")
            elif foreign.by_name(name):
                yield (
                    f"{definition.where}: {definition.name} depends on $({name}), "
                    "which has no default in Kuntur and so is empty."
                )


def _absent_sources(config: Config) -> Iterator[str]:
    """Loading passes over these in silence, but a copy of a site's files may well lack them."""
    root = config.text("CONFIG_ROOT") or ""
    optional = [] if config[knobs.REQUIRE_LOCAL_CONFIG_FILE] else [knobs.LOCAL_CONFIG_FILE.name]
    for knob in (knobs.LOCAL_CONFIG_DIR.name, *optional):
        text = config.text(knob) or ""
        for name in [] if text.endswith("|") else split_words(text):
            if not os.path.exists(os.path.join(root, name)):
                yield f"{config.origin(knob)}: {name}, in {knob}, does not exist and was not read."


def _with_guess(error: KunturError) -> KunturError:
    import difflib

    wanted = error.cause.removeprefix("there is no template ")
    if wanted != error.cause:
        near = difflib.get_close_matches(wanted.lower(), templates.template_names(), 1, 0.85)
        error.remedy = f"Did you mean {near[0]}?" if near else error.remedy
    return error
