"""`kuntur config check`."""

import json
import os
import sys
from collections.abc import Sequence

import click

from kuntur.cli import options, output, words
from kuntur.client.locating import locate
from kuntur.errors import ConfigError
from kuntur.formats.config.places import Place
from kuntur.formats.config.redaction import Redactor
from kuntur.formats.config.survey import Finding, Survey, survey
from kuntur.formats.config.verdicts import Status
from kuntur.formats.text import read_stream, read_text
from kuntur.formats.words import shortened

_NOT_ALL_CARRIES_OVER = 3
_LONGEST_VALUE = 60
_LONGEST_LIST = 50
# What needs work comes last, where a terminal leaves it in view.
_SECTIONS: dict[Status, tuple[str, output.Style]] = {
    "applies": ("Applied", "green"),
    "macro": ("Macros", "green"),
    "not needed": ("Not needed here", "bold"),
    "unsupported": ("Unsupported", "yellow"),
    "unknown": ("Unknown", "yellow"),
}


@click.command("check")
@click.argument("paths", metavar="[FILE]...", nargs=-1)
@click.option("--run-commands", is_flag=True, help="Run the commands that the files include.")
@options.show_secrets
@options.as_json
def command(paths: tuple[str, ...], run_commands: bool, show_secrets: bool, as_json: bool) -> int:
    """Say which of a site's knobs apply, are not needed, or are unsupported.

    Reads each FILE or folder, and all that they include or name as local configuration. Nothing is
    started or changed. `-` is standard input. With no FILE, checks this machine's own settings.

    \b
    Exit status:
      0  every setting applies, or is not needed
      1  a file or value cannot be used, and would keep a pool from starting
      3  something is unsupported or unknown, or got a warning

    \b
    Examples:
      kuntur config check /etc/condor/condor_config
      kuntur config check copy-of-etc-condor --json
    """
    parts = [_part(member) for path in paths for member in _members(path)]
    found = survey(parts, locate().home.path, os.environ, run_commands=run_commands)
    if not show_secrets:
        found = _redacted(found)
    if as_json:
        print(json.dumps(_as_data(found)))
    else:
        _show(found)
    if found.errors:
        return 1
    is_lost = any(each.status in ("unsupported", "unknown") for each in found.findings)
    return _NOT_ALL_CARRIES_OVER if is_lost or found.warnings else 0


def _members(path: str) -> list[str]:
    """In a folder such as /etc/condor, keys and map files lie beside the settings."""
    main, folder = os.path.join(path, "condor_config"), os.path.join(path, "config.d")
    if not os.path.isfile(main):
        return [path]
    # A copy's main file names the original's folder, which is not on this machine.
    return [main, folder] if os.path.isdir(folder) else [main]


def _part(path: str) -> tuple[str, str | None]:
    """A file is read here, once, since it may be a pipe."""
    if path == "-":
        name = "standard input"
        return name, read_stream(sys.stdin.buffer, name, error=ConfigError)
    return path, None if os.path.isdir(path) else read_text(path, error=ConfigError)


def _redacted(found: Survey) -> Survey:
    redactor = Redactor(found.config, os.environ)
    return found._replace(
        files=list(map(redactor.text, found.files)),
        findings=[
            each._replace(
                value=each.value and redactor.value(each.name, each.value),
                where=redactor.text(each.where),
            )
            for each in found.findings
        ],
        errors=list(map(redactor.error, found.errors)),
        notes=list(map(redactor.text, found.notes)),
        warnings=list(map(redactor.text, found.warnings)),
    )


def _show(found: Survey) -> None:
    output.say(f"Read {words.count(len(found.files), 'file')}{':' if found.files else '.'}")
    for name in found.files:
        output.say(f"  {name}")
    totals = []
    for status, (title, style) in _SECTIONS.items():
        findings = [each for each in found.findings if each.status == status]
        if findings:
            output.say(f"\n{title} ({len(findings):,})", style)
            _show_findings(findings)
        totals.append(f"{title}: {len(findings):,}.")
    lists: dict[str, Sequence[object]] = {
        "Notes": found.notes,
        "Warnings": found.warnings,
        "Errors": found.errors,
    }
    for title, items in lists.items():
        if items:
            output.say(f"\n{title} ({len(items):,})", "red" if items is found.errors else "yellow")
        for item in items[:_LONGEST_LIST]:
            output.say("  " + str(item).replace("\n", "\n      "))
        if len(items) > _LONGEST_LIST:
            output.say(f"  And {len(items) - _LONGEST_LIST:,} more, which --json lists.")
    output.say()
    output.say(
        " ".join([*totals, f"Warnings: {len(found.warnings)}. Errors: {len(found.errors)}."])
    )


def _show_findings(findings: Sequence[Finding]) -> None:
    """Those with one reason stand together, below it."""
    groups: dict[str, list[Finding]] = {"": []}
    for finding in findings:
        groups.setdefault(finding.reason, []).append(finding)
    for reason, members in groups.items():
        if reason:
            sentence = reason[0].upper() + reason[1:] + "." * (not reason.endswith("?"))
            output.say(output.wrapped(sys.stdout, sentence, "  "))
        for each in members:
            output.say(("    " if reason else "  ") + _line(each))


def _line(finding: Finding) -> str:
    if finding.value is None:
        place = Place.of(finding.where)
        return f"{place.file}:{place.line}: {finding.name}"
    return f"{finding.where}: {finding.name} = {_shortened(finding.value)}".rstrip()


def _shortened(value: str) -> str:
    return shortened(" ".join(value.split()), _LONGEST_VALUE)


def _as_data(found: Survey) -> dict[str, object]:
    return {
        "files": found.files,
        "settings": [
            {
                "name": each.name,
                "raw": each.value,
                "origin": Place.of(each.where)._asdict(),
                "status": each.status,
                "reason": each.reason or None,
            }
            for each in found.findings
        ],
        "errors": [
            {
                "origin": each.where and Place.of(each.where)._asdict(),
                "cause": each.cause,
                "remedy": each.remedy,
            }
            for each in found.errors
        ],
        "warnings": found.warnings,
        "notes": found.notes,
    }
