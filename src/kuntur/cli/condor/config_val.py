"""`condor_config_val`. It reads the pool's files, as a daemon would, and starts nothing."""

import contextlib
import os
from pathlib import Path

from kuntur.classad import parse, unparse
from kuntur.cli.condor.flags import WORD, Arguments, Flag, Syntax
from kuntur.cli.condor.launch import complain
from kuntur.client.locating import locate
from kuntur.errors import KunturError
from kuntur.formats.config import Config, knobs, load_config
from kuntur.formats.macros.table import BUILT_IN

_DAEMONS = ("master", "schedd", "startd", "collector", "negotiator")

SYNTAX = Syntax(
    "condor_config_val",
    "NAME...",
    "Print settings of this machine's configuration.",
    [
        Flag("verbose", 1, "", "also say where each is set, and how"),
        Flag("raw", 3, "", "do not expand $(MACROS)"),
        Flag("expand", 2, "", "expand them in -dump too"),
        Flag("evaluate", 2, "", "evaluate each as a ClassAd expression"),
        Flag("dump", 2, "", "print all settings, or those whose names match the patterns"),
        Flag("config", 4, "", "list the files that were read"),
        Flag("subsystem", 3, "NAME", "read as that daemon would, so that NAME.X hides X"),
        *(Flag(name, 3, "", f"the same as -subsystem {name.upper()}") for name in _DAEMONS),
    ],
    missing="""name pool address set unset rset runset summary writeconfig local-name macro debug
        default used unused info stats tilde owner host mixedcase version root-config""",
    examples=["LIBEXEC", "-verbose NUM_CPUS MEMORY", "-dump CHIRP"],
)


def main(words: list[str]) -> int:
    arguments = SYNTAX.parse(words)
    names, reader = arguments.values(WORD), arguments.last("subsystem", *_DAEMONS)
    if not (names or arguments.last("dump", "config")):
        raise SYNTAX.misuse("name a setting")
    subsystem = (reader.values or [reader.name])[0] if reader else "TOOL"
    config = load_config(locate().home.path, subsystem=subsystem.upper())
    if "config" in arguments:
        complain("Configuration source:")
        print("".join(f"\t{source}\n" for source in config.sources), end="")
    if "dump" in arguments:
        _dump(config, names, arguments)
        return 0
    status = 0
    for name in names:
        value = _value(config, name, arguments, is_raw="raw" in arguments)
        if value is None:
            complain(f"Not defined: {name}")
            status = 1
        elif "verbose" in arguments:
            print(f"{name} = {value}")
        else:
            print(value)
        if "verbose" in arguments:
            print(_provenance(config, name) if value is not None else "")
        if value and name.upper() == knobs.LIBEXEC.name:
            _furnish(config)
    return status


def _value(config: Config, name: str, arguments: Arguments, *, is_raw: bool) -> str | None:
    value = (config.written(name) if is_raw else config.text(name)) or None
    if value is None or "evaluate" not in arguments:
        return value
    with contextlib.suppress(KunturError):
        result = parse(value, old=True).evaluate()
        value = result if isinstance(result, str) else unparse(result)
    return value


def _provenance(config: Config, name: str) -> str:
    origin = config.origin(name) or BUILT_IN
    file, _, line = origin.rpartition(":")
    if origin == BUILT_IN:
        origin = "<Default>"
    elif origin.startswith("environment"):
        origin = "<Environment>"
    elif line.isdigit():
        origin = f"{file}, line {line}"
    return f" # at: {origin}\n # raw: {name} = {config.written(name)}\n"


def _dump(config: Config, patterns: list[str], arguments: Arguments) -> None:
    import re

    known = [knob.name for knob in knobs.declared() if "<" not in knob.name]
    names = {name.lower(): name for name in (*known, *(each.name for each in config.settings()))}
    try:
        searches = [re.compile(pattern, re.IGNORECASE) for pattern in patterns or [""]]
    except re.error as error:
        raise SYNTAX.misuse(f"{error.pattern!r} is not a regular expression: {error}") from None
    print(f"# Configuration from machine: {config.text('FULL_HOSTNAME')}\n")
    for search in searches:
        if search.pattern:
            print(f"# Parameters with names that match {search.pattern}:")
        for _, name in sorted(names.items()):
            if search.search(name):
                is_raw = not arguments.last("expand", "evaluate")
                print(f"{name} = {_value(config, name, arguments, is_raw=is_raw) or ''}")
                if "verbose" in arguments:
                    print(_provenance(config, name), end="")
    print("# Contributing configuration file(s):")
    print("".join(f"#\t{source}\n" for source in config.sources), end="")


def _furnish(config: Config) -> None:
    """A script may look there before the pool has ever started."""
    folder: Path = config[knobs.LIBEXEC]
    if not os.path.isdir(folder):
        from kuntur.host.libexec import write_tools

        with contextlib.suppress(OSError):
            write_tools(folder)
