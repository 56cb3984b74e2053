"""`kuntur config`. It reads this machine's files, and neither asks nor starts a pool."""

import fnmatch
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import click

from kuntur.cli import options, output
from kuntur.cli.tables import Column, print_table
from kuntur.client.locating import locate
from kuntur.errors import ConfigError, KunturError
from kuntur.formats.config import Config, foreign, knobs, load_config
from kuntur.formats.config.places import Place
from kuntur.formats.config.redaction import Redactor
from kuntur.formats.config.verdicts import READERS, Verdict, near_miss, split_prefix
from kuntur.formats.macros import Definition
from kuntur.formats.macros.table import BUILT_IN

_COLUMNS = [Column("NAME"), Column("FROM"), Column("VALUE", elastic=True)]


class _Setting(NamedTuple):
    name: str
    value: str | None  # None if it cannot be expanded
    raw: str
    where: str
    verdict: Verdict
    problem: KunturError | None


class _WithCheck(click.Command):
    """Not a group, since any other first word is a setting's name."""

    def make_context(
        self,
        info_name: str | None,
        args: list[str],
        parent: click.Context | None = None,
        **extra: Any,
    ) -> click.Context:
        if args[:1] != ["check"]:
            return super().make_context(info_name, args, parent, **extra)
        from kuntur.cli.config_check import command

        return command.make_context(f"{info_name} check", args[1:], parent, **extra)


@click.command("config", cls=_WithCheck)
@click.argument("names", metavar="[NAME|PATTERN]...", nargs=-1)
@click.option("--changed", is_flag=True, help="Leave out the built-in defaults.")
@click.option("--raw", is_flag=True, help="Show values as written, with their $(MACROS).")
@click.option("-v", "--verbose", is_flag=True, help="Also each one's meaning, default and text.")
@click.option(
    "--as",
    "reader",
    type=click.Choice(list(READERS), case_sensitive=False),
    default="commands",
    help="Read as this does, so that STARTD.X hides X for the worker.",
)
@click.option("--files", is_flag=True, help="List the files that are read, in order.")
@options.show_secrets
@options.as_json
def command(
    names: tuple[str, ...],
    changed: bool,
    raw: bool,
    verbose: bool,
    reader: str,
    files: bool,
    show_secrets: bool,
    as_json: bool,
) -> int:
    """Show each setting and where it came from, or check a site's.

    Defaults come first, then what this machine's files and _CONDOR_ variables set. A PATTERN has *
    or ?. For an HTCondor site's files, see `kuntur config check --help`.

    \b
    Examples:
      kuntur config --changed
      kuntur config -v NUM_CPUS 'GROUP_*'
      kuntur config check /etc/condor/condor_config
    """
    if files and (names or changed or raw or verbose):
        raise click.UsageError("--files goes only with --as and --json.")
    home = locate().home.path
    reading = cache(lambda reader: load_config(home, subsystem=READERS[reader]))
    config = reading(reader)
    redactor = Redactor(config, os.environ)
    if files:
        read = [name if show_secrets else redactor.text(name) for name in config.files()]
        for line in [json.dumps(read)] if as_json else read:
            output.say(line)
        return 0

    chosen, absent = _chosen(config, names, hides_prefixes=reader != "commands")
    chosen = [each for each in chosen if not changed or each.where != BUILT_IN]
    settings = list(_settings(chosen, reading, reader))
    if not show_secrets:
        settings = [_redacted(setting, redactor) for setting in settings]
    if as_json:
        print(json.dumps([_as_data(setting) for setting in settings]))
    elif verbose:
        for number, setting in enumerate(settings):
            output.say("\n" * bool(number) + "\n".join(_details(setting, is_raw=raw)))
    elif not print_table(_COLUMNS, (_row(each, is_raw=raw) for each in settings)) and not absent:
        output.say("Nothing is changed from its default.")
    problems = [*(each.problem for each in settings if each.problem), *map(_absence, absent)]
    for problem in problems:
        output.error(problem)
    return 1 if problems else 0


def _chosen(
    config: Config, words: Sequence[str], *, hides_prefixes: bool
) -> tuple[list[Definition], list[str]]:
    """The settings that the words ask for, and the words that ask for none."""
    made = {each.name.lower(): each for each in config.settings()}
    if hides_prefixes:
        made = {key: each for key, each in made.items() if _is_in_force(config, each)}
    defaults = [d for d in config.of_each_knob() if config.origin(d.name) in (None, BUILT_IN)]
    everything = [*defaults, *(made[key] for key in sorted(made))]
    chosen: list[Definition] = [] if words else everything
    absent = []
    for word in words:
        fits = re.compile(fnmatch.translate(word), re.IGNORECASE).match
        found = [each for each in everything if fits(each.name) or fits(split_prefix(each.name)[1])]
        if not found and (built_in := config.definition(word)):
            found = [built_in]
        chosen += found
        absent += [word] * (not found)
    return list(dict.fromkeys(chosen)), absent


def _is_in_force(config: Config, definition: Definition) -> bool:
    return config.definition(split_prefix(definition.name)[1]) == definition or (
        config.text("IsSchedd") == "true" and definition.name.upper().startswith("NEGOTIATOR.")
    )


def _settings(
    chosen: Sequence[Definition], reading: Callable[[str], Config], reader: str
) -> Iterator[_Setting]:
    judge = reading(reader).judge()
    owners = {prefix: name for name, prefixes in READERS.items() for prefix in prefixes}
    for definition in chosen:
        # `STARTD.X` is shown as the worker would expand it.
        config = reading(owners.get(split_prefix(definition.name)[0], reader))
        if (own := config.definition(definition.name)) and own.name == definition.name:
            definition = own if own.where == definition.where else definition
        verdict = judge.verdict(definition)
        if definition.where == BUILT_IN and not verdict.knob:
            verdict = Verdict("macro", "it is built in")
        value, problem = None, None
        try:
            value = config.expand(definition.value, definition.where).strip()
            if value and verdict.knob and verdict.knob is not knobs.CONCURRENCY_LIMIT:
                config[verdict.knob.named(definition.name)]
        except KunturError as error:
            problem = error if verdict.knob else None
        yield _Setting(definition.name, value, definition.value, definition.where, verdict, problem)


def _redacted(setting: _Setting, redactor: Redactor) -> _Setting:
    return setting._replace(
        value=setting.value and redactor.value(setting.name, setting.value),
        raw=redactor.value(setting.name, setting.raw),
        where=redactor.text(setting.where),
        problem=setting.problem and redactor.error(setting.problem),
    )


def _absence(word: str) -> ConfigError:
    if re.search(r"[*?[]", word):
        return ConfigError(f"no setting matches {word}", remedy="`kuntur config` lists them all.")
    remedy = f"To find a part of a name: kuntur config '*{word}*'"
    if "=" in word:
        remedy = "To change a setting, use `kuntur reconfig KNOB=VALUE`."
    elif word == "check" or os.path.exists(word):
        remedy = "To check a file, use `kuntur config check FILE`."
    elif known := foreign.by_name(word):
        fate = "does not apply" if known.is_unsupported else "does not need"
        remedy = f"Kuntur {fate} it: {known.reason}."
    elif meant := near_miss(word):
        remedy = f"Did you mean {meant}?"
    return ConfigError(f"{word} is not set", remedy=remedy)


def _shown(setting: _Setting, *, is_raw: bool) -> str:
    return setting.raw if is_raw or setting.value is None else setting.value


def _origin(setting: _Setting) -> str:
    return "default" if setting.where == BUILT_IN else setting.where


def _row(setting: _Setting, *, is_raw: bool) -> list[str]:
    status = setting.verdict.status
    remark = "" if status in ("applies", "macro") else f" [{status}]"
    return [setting.name + remark, _origin(setting), _shown(setting, is_raw=is_raw)]


def _details(setting: _Setting, *, is_raw: bool) -> Iterator[str]:
    shown, (status, reason, knob, meant) = _shown(setting, is_raw=is_raw), setting.verdict
    yield f"{setting.name} = {shown}".rstrip()
    facts = {
        "From": _origin(setting),
        "Written": setting.raw if setting.raw != shown else "",
        "Default": knob.default if knob and setting.where != BUILT_IN else "",
        "Type": knob.kind + "; a change needs a restart" * knob.restart if knob else "",
        "Meaning": knob.summary if knob else "",
        status.capitalize(): reason + (f". Did you mean {meant}?" if meant else ""),
    }
    yield from (f"  {label}: {text}" for label, text in facts.items() if text)


def _as_data(setting: _Setting) -> dict[str, object]:
    knob = setting.verdict.knob
    return {
        "name": setting.name,
        "value": setting.value,
        "raw": setting.raw,
        "origin": Place.of(setting.where)._asdict(),
        "status": setting.verdict.status,
        "reason": setting.verdict.reason or None,
        "default": knob and knob.default,
        "restart": bool(knob and knob.restart),
        "meaning": knob and knob.summary,
    }
