"""Keep the settings of `kuntur up KNOB=VALUE` in the home, so that they outlast the pool."""

import fcntl
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from kuntur.errors import ConfigError
from kuntur.formats.config.sources import CONFIG_FOLDER, SAVED_FILE, Sources
from kuntur.formats.config.verdicts import READERS
from kuntur.formats.macros.template import is_name
from kuntur.formats.text import normalize_newlines, read_text

_HEADER = "# Written by `kuntur up KNOB=VALUE`, and read after the other files here.\n"
_NOTHING = "$()"  # expands to no text, and so shields a line's ends from the reader
_ENTRY = re.compile(
    r"[ \t]*(?P<block>[\w./]+)[ \t]*@=[ \t]*(?P<tag>\S*)[ \t]*\n(?:.*\n)*?[ \t]*@(?P=tag)[ \t]*\n"
    r"|[ \t]*(?P<name>[\w./]+)[ \t]*\+?=(?:.*\\[ \t]*\n)*.*\n"
    r"|.*\n"
)


class _Entry(NamedTuple):
    key: str  # empty for a comment, or other text that someone added by hand
    text: str


def save_settings(
    home: Path, settings: Iterable[str], *, environ: Mapping[str, str] = os.environ
) -> None:
    """Save all of them, or none if the result would not load and check."""
    wanted = [_entry(setting) for setting in settings]
    if not wanted:
        return
    path = home / CONFIG_FOLDER / SAVED_FILE
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(exist_ok=True)
        folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            entries = _merged(_saved_entries(path), wanted)
            _check(home, path, entries, wanted, environ)
            _replace(path, "".join(entry.text for entry in entries))
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as failure:
        raise ConfigError(
            f"cannot save the settings in {path}: {failure.strerror}",
            remedy="Check the folder's permissions and its free space.",
        ) from None


def _entry(setting: str) -> _Entry:
    name, equals, value = (part.strip() for part in setting.partition("="))
    if not equals or not is_name(name):
        raise ConfigError(
            f"{setting!r} is not a setting", remedy="Write it as KNOB=VALUE, such as NUM_CPUS=4."
        )
    lines = [line.strip() for line in normalize_newlines(value).split("\n")]
    lines = [line + _NOTHING if line.endswith("\\") else line for line in lines]
    if len(lines) == 1:
        return _Entry(name.lower(), f"{name} = {lines[0]}\n")
    body = "\n".join(_NOTHING + line if line[:1] in "#@" else line for line in lines)
    return _Entry(name.lower(), f"{name} @=end\n{body}\n@end\n")


def _saved_entries(path: Path) -> list[_Entry]:
    text = read_text(path, error=ConfigError) if path.exists() else _HEADER
    text = text.rstrip("\n")
    text += "\n\n" if text.rstrip().endswith("\\") else "\n"
    return [
        _Entry((found["block"] or found["name"] or "").lower(), found[0])
        for found in _ENTRY.finditer(text)
    ]


def _merged(entries: list[_Entry], wanted: list[_Entry]) -> list[_Entry]:
    """A value replaces the earlier ones. One that adds to them, `X=$(X) more`, is kept once."""
    for new in wanted:
        own_name = re.escape(new.key.rpartition(".")[2])
        if not re.search(rf"\$\((\w+\.)?{own_name}[):]", new.text, re.IGNORECASE):
            entries = [entry for entry in entries if entry.key != new.key]
        if not any(entry.text.lower() == new.text.lower() for entry in entries):
            entries = [*entries, new]
    return entries


def _check(
    home: Path, path: Path, entries: list[_Entry], new: list[_Entry], environ: Mapping[str, str]
) -> None:
    """Without `_CONDOR_` variables, which would hide a bad value for as long as they are set."""
    for subsystem in READERS.values():
        sources = Sources(home, subsystem, environ)
        sources.read_files()
        # New entries lie last. They have no line yet, so their errors name the command line.
        kept = len(entries)
        while kept and entries[kept - 1] in new:
            kept -= 1
        sources.read_text("".join(entry.text for entry in entries[:kept]), str(path))
        added = "".join(entry.text for entry in entries[kept:])
        sources.read_text(added, "the command line", numbered=False)
        sources.config().check(slots=False)
        if "STARTD" in subsystem:
            # Whether the slots fit depends on NUM_CPUS and the like as the worker will see them.
            sources.read_environment()
            sources.config().check()


def _replace(path: Path, text: str) -> None:
    partial = path.with_name(f".{path.name}~")
    with partial.open("w", encoding="utf-8", errors="surrogateescape") as stream:
        stream.write(text)
        stream.flush()
        os.fsync(stream.fileno())
    partial.replace(path)
