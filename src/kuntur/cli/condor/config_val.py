"""`condor_config_val`. It reads the pool's files, as a daemon would, and starts nothing."""

import contextlib
import os
import re
import textwrap
from pathlib import Path

from kuntur.classad import parse, unparse
from kuntur.cli.condor.flags import WORD, Arguments, Flag, Syntax
from kuntur.cli.condor.launch import complain
from kuntur.client.locating import locate
from kuntur.errors import ConfigError, KunturError
from kuntur.formats.config import Config, knobs, load_config, templates
from kuntur.formats.config.places import Place
from kuntur.formats.config.sources import Sources
from kuntur.formats.macros import Definition
from kuntur.formats.text import read_text
from kuntur.formats.version import CONDOR_VERSION

_DAEMONS = {"master": 2, "schedd": 2, "startd": 2, "collector": 3, "negotiator": 3}

SYNTAX = Syntax(
    "condor_config_val",
    "NAME... | use CATEGORY[:TEMPLATE]",
    "Print settings of this machine's configuration.",
    [
        Flag("verbose", 1, "", "also say where each is set, and how"),
        Flag("raw", 3, "", "do not expand $(MACROS)"),
        Flag("expanded", 2, "", "expand them in -dump too"),
        Flag("evaluate", 2, "", "evaluate each as a ClassAd expression"),
        Flag("dump", 1, "", "print all settings, or those whose names match the patterns"),
        Flag("summary", 3, "", "print what is changed from its default, file by file"),
        Flag("macro", 3, "", "take each word for a text with $(MACROS), and expand it"),
        Flag("config", 2, "", "list the files that were read"),
        Flag("root-config", 4, "FILE", "read FILE and what it names, not this machine's files"),
        Flag("mixedcase", 2, "", "print names as they were written, which is always done"),
        Flag("subsystem", 3, "NAME", "read as that daemon would, so that NAME.X hides X"),
        Flag("local-name", 2, "NAME", "let NAME.X hide both of those"),
        *(
            Flag(name, shortest, "", f"the same as -subsystem {name.upper()}")
            for name, shortest in _DAEMONS.items()
        ),
    ],
    missing="""name pool address set unset rset runset writeconfig debug default used unused info
        stats tilde owner trace diagnostic reconfig swap check-if profile""",
    examples=["LIBEXEC", "-verbose NUM_CPUS MEMORY", "-dump CHIRP", "-summary", "use POLICY"],
)


def main(words: list[str]) -> int:
    arguments = SYNTAX.parse(words)
    names = arguments.values(WORD)
    if not (names or arguments.last("dump", "summary", "config")):
        raise SYNTAX.misuse("name a setting")
    if len(names) > 1 and names[0].lower() == "use":
        if len(words) > len(names):
            raise SYNTAX.misuse("`use` goes with no option")
        for name in names[1:]:
            _show_template(name)
        return 0
    config = _read(arguments)
    if "config" in arguments:
        complain("Configuration source:")
        print("".join(f"\t{source}\n" for source in config.files()), end="")
    if "summary" in arguments:
        _summarize(config, arguments)
    if "dump" in arguments:
        _dump(config, names, arguments)
        return 0
    show = _show_macro if "macro" in arguments else _show_setting
    found = [show(config, name, arguments) for name in names]
    return 0 if all(found) else 1


def _read(arguments: Arguments) -> Config:
    reader, home = arguments.last("subsystem", *_DAEMONS), locate().home.path
    subsystem = (reader.values or [reader.name])[0] if reader else "TOOL"
    prefixes = [name.upper() for name in (*arguments.values("local-name")[-1:], subsystem)]
    if not (root := arguments.last("root-config")):
        return load_config(home, subsystem=prefixes)
    sources = Sources(home, prefixes, {**os.environ, "KUNTUR_CONFIG": root.value})
    sources.read_site([(root.value, read_text(root.value, error=ConfigError))])
    sources.read_environment()
    return sources.config()


def _show_macro(config: Config, text: str, arguments: Arguments) -> bool:
    value = config.expand(text, "-macro")
    print(f"{text} expands to: {value}" if "verbose" in arguments else value)
    return True


def _show_setting(config: Config, name: str, arguments: Arguments) -> bool:
    is_raw, is_verbose = "raw" in arguments, "verbose" in arguments
    definition = config.definition(name)
    value = _value(config, definition, arguments, is_raw=is_raw) if definition else ""
    is_defined = bool(value or (definition and is_raw))
    if not is_defined:
        complain(f"Not defined: {definition.name if definition else name.upper()}")
    elif is_verbose and definition:
        print(_assignment(definition.name, value))
    else:
        print(value)
    if is_verbose:
        if definition:
            print(f" # at: {_place(definition)}")
        if definition and not is_raw:
            print(f" # raw: {definition.name} = {definition.value}")
        print()
    if value and name.upper() == knobs.LIBEXEC.name:
        _furnish(config)
    return is_defined


def _value(config: Config, definition: Definition, arguments: Arguments, *, is_raw: bool) -> str:
    value = definition.value if is_raw else config.text(definition.name) or ""
    if value and "evaluate" in arguments:
        with contextlib.suppress(KunturError):
            result = parse(value, old=True).evaluate()
            value = result if isinstance(result, str) else unparse(result)
    return value


def _assignment(name: str, value: str) -> str:
    if "\n" not in value:
        return f"{name} = {value}"
    return f"{name} @=end\n{textwrap.indent(value, '   ')}\n@end"


def _source(place: Place) -> str:
    return place.file or ("<Default>" if place.kind == "default" else "<Environment>")


def _place(definition: Definition) -> str:
    place = Place.of(definition.where)
    parts = (place.line and f"line {place.line}", place.template and f"use {place.template}")
    return ", ".join([_source(place), *(part for part in parts if part)])


def _summarize(config: Config, arguments: Arguments) -> None:
    by_source: dict[str, list[Definition]] = {name: [] for name in config.files()}
    defaults = {knob.name.lower(): knob.default.lower() for knob in knobs.declared()}
    for each in sorted(config.settings(), key=lambda each: Place.of(each.where).line or 0):
        if each.value.lower() != defaults.get(each.name.lower()):
            by_source.setdefault(_source(Place.of(each.where)), []).append(each)
    print(f"# condor_config_val {CONDOR_VERSION}")
    is_raw = not arguments.last("expanded", "evaluate")
    for source, definitions in by_source.items():
        if definitions:
            print(f"\n#\n# from {source}\n#")
        for each in definitions:
            print(_assignment(each.name, _value(config, each, arguments, is_raw=is_raw)))


def _dump(config: Config, patterns: list[str], arguments: Arguments) -> None:
    defaults = config.of_each_knob()
    everything = {each.name.lower(): each for each in (*defaults, *config.settings())}
    try:
        searches = [re.compile(pattern, re.IGNORECASE) for pattern in patterns or [""]]
    except re.error as error:
        raise SYNTAX.misuse(f"{error.pattern!r} is not a regular expression: {error}") from None
    is_raw = not arguments.last("expanded", "evaluate")
    print(f"# Configuration from machine: {config.text('FULL_HOSTNAME')}")
    for search in searches:
        print()
        if search.pattern:
            print(f"# Parameters with names that match {search.pattern}:")
        for each in (everything[key] for key in sorted(everything) if search.search(key)):
            print(_assignment(each.name, _value(config, each, arguments, is_raw=is_raw)))
            if "verbose" in arguments:
                other = _value(config, each, arguments, is_raw=not is_raw)
                print(f" # at: {_place(each)}\n # {'expanded' if is_raw else 'raw'}: {other}")
    if "verbose" not in arguments:
        print("# Contributing configuration file(s):")
        print("".join(f"#\t{source}\n" for source in config.files()), end="")


def _show_template(wanted: str) -> None:
    category, _, name = wanted.partition(":")
    text = templates.find_template(category, name)
    if text is None:
        print(f"Not defined: use {wanted.upper()}")
    elif name:
        print(f"use {category.upper()}:{name} is")
        print(textwrap.indent(textwrap.dedent(text).strip(), "\t"))
    else:
        print(f"use {category.upper()} accepts")
        for template in templates.template_names():
            if template.startswith(f"{category.lower()}:"):
                print(f"  {template.partition(':')[2]}")


def _furnish(config: Config) -> None:
    """A script may look there before the pool has ever started."""
    folder: Path = config[knobs.LIBEXEC]
    if not os.path.isdir(folder):
        from kuntur.host.libexec import write_tools

        with contextlib.suppress(OSError):
            write_tools(folder)
