"""The ways of printing ads that all listing commands share: `-af`, `-format`, `-long` and so on.

A printer says which attributes it reads, so that only those are fetched, and prints ads as they
come.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from kuntur.classad import ClassAd
from kuntur.cli.condor.fields import Field, Source, printf_field
from kuntur.cli.condor.flags import Arguments, Flag, Given, whole_number
from kuntur.cli.condor.launch import complain
from kuntur.cli.condor.tables import Column, aligned
from kuntur.errors import KunturError

_AF_MODIFIERS = "jlhVrTY,tng"

OUTPUT_FLAGS = (
    Flag(
        "af",
        2,
        "EXPR...",
        "print attributes or expressions, an ad to a line",
        _AF_MODIFIERS,
        aliases=(("autoformat", 5),),
    ),
    Flag("format", 1, "FORMAT EXPR", "print one value as printf would"),
    Flag("long", 1, "", "print whole ads; FORM is long, json, xml or new", "FORM"),
    Flag("json", 2, "", "print whole ads as a JSON array"),
    Flag("jsonl", 5, "", "print whole ads as JSON, one to a line"),
    Flag("xml", 3, "", "print whole ads as XML"),
    Flag("attributes", 2, "A,B", "keep only these attributes in whole ads"),
    Flag("wide", 1, "", "do not cut tables at the terminal's edge", "WIDTH"),
)


class Printer(NamedTuple):
    """`attributes` is None if it needs whole ads."""

    attributes: list[str] | None
    print: Callable[[Iterable[ClassAd]], None]


def chosen_printer(
    arguments: Arguments, *, empty_json: str = "", of_jobs: bool = True, xml_gaps: bool = False
) -> Printer | None:
    """What the flags ask for, or None for the command's own table.

    HTCondor's commands differ in what `-json` prints for no ads, and in the empty lines of `-xml`.
    """
    custom = _custom_printer(arguments.each("af", "format"), of_jobs)
    if (whole := arguments.last("long", "json", "jsonl", "xml")) is None:
        if "attributes" in arguments:
            complain("WARNING: -attributes has an effect only with -long, -json or -xml")
        return custom
    names = " ".join(arguments.values("attributes")).replace(",", " ").split() or None
    if custom and custom.attributes is not None:
        names = [*(names or (["ClusterId", "ProcId"] if of_jobs else [])), *custom.attributes]
    print_ads: Callable[[Iterable[ClassAd]], None]
    match whole.modifiers or whole.name:
        case "long":
            print_ads = partial(_print_each, lambda ad: long_form(ad) + "\n")
        case "jsonl":
            print_ads = partial(_print_each, _json_line)
        case "json":
            print_ads = partial(_print_list, _json, "[]", empty_json)
        case "new":
            print_ads = partial(_print_list, _new_form, "{}", "")
        case "xml":
            from kuntur.cli.condor.xml_form import print_xml

            print_ads = partial(print_xml, spaced=not of_jobs, gaps=xml_gaps)
        case form:
            raise KunturError(
                f"-long:{form} is not supported", remedy="Use -long, -long:json, :xml or :new."
            )
    if names is None:
        return Printer(None, print_ads)
    wanted = {name.lower() for name in names}
    return Printer(names, lambda ads: print_ads(_only(ad, wanted) for ad in ads))


def long_form(ad: ClassAd) -> str:
    """`Name = value` lines, in order of name."""
    return ClassAd({name: ad[name] for name in sorted(ad, key=str.lower)}).to_old()


def print_table(
    columns: Sequence[Column],
    rows: Iterable[Sequence[str]],
    arguments: Arguments,
    *,
    gap: bool = False,
) -> None:
    """`gap` leaves an empty line under the headings."""
    edge = _edge(arguments.last("wide"))
    lines = (" ".join(row)[:edge] + "\n" for row in aligned(columns, rows))
    sys.stdout.write(next(lines) + "\n" * gap)
    sys.stdout.writelines(lines)


def padded_id(ad: ClassAd) -> str:
    return f"{ad.integer('ClusterId', 0):4d}.{ad.integer('ProcId', 0):<3d}"


def plain_id(ad: ClassAd) -> str:
    return f"{ad.integer('ClusterId', 0)}.{ad.integer('ProcId', 0)}"


def _edge(wide: Given | None) -> int | None:
    if wide is None:
        return (os.get_terminal_size().columns or None) if sys.stdout.isatty() else None
    if wide.modifiers and (whole_number(wide.modifiers) or 0) < 1:
        raise KunturError(f"-wide:{wide.modifiers} is not a width", remedy="Try -wide:120.")
    return whole_number(wide.modifiers)


def _custom_printer(flags: list[Given], of_jobs: bool) -> Printer | None:
    """Mixed flags make one row, which the last `-af` punctuates."""
    if not flags:
        return None
    with_headings = any("h" in flag.modifiers for flag in flags)
    headed: list[tuple[str, Field]] = []
    start, gap, end = "", "", ""
    for flag in flags:
        if flag.name == "format":
            headed.append(("", printf_field(*flag.values)))
        else:
            headed += _autoformat_fields(flag, with_headings, of_jobs)
            start, gap, end = *_punctuation(flag.modifiers), "\n"
    shows = [field.show for _, field in headed]

    def print_rows(ads: Iterable[ClassAd]) -> None:
        rows: Iterator[list[str]] = ([show(ad) for show in shows] for ad in ads)
        if with_headings:
            rows = aligned([Column(heading) for heading, _ in headed], rows)
        sys.stdout.writelines(start + gap.join(row) + end for row in rows)

    reads = [field.reads for _, field in headed]
    names = {name for some in reads for name in some or ()} or {"ProcId"}
    return Printer(None if None in reads else sorted(names), print_rows)


def _autoformat_fields(
    flag: Given, with_headings: bool, of_jobs: bool
) -> Iterator[tuple[str, Field]]:
    modifiers = flag.modifiers.replace("o", "r")
    if unknown := set(modifiers) - set(_AF_MODIFIERS):
        raise KunturError(
            f"-af has no modifier {min(unknown)!r}", remedy=f"Choose among {_AF_MODIFIERS}"
        )
    fields = []
    if "j" in modifiers and of_jobs:
        job_id = Field(padded_id if with_headings else plain_id, frozenset({"ClusterId", "ProcId"}))
        fields.append((" ID" if with_headings else "ID", job_id))
    for text in flag.values:
        source = Source(text)
        shown = {"r": source.raw, "V": source.quoted, "Y": source.as_date, "T": source.as_duration}
        show = next((show for letter, show in shown.items() if letter in modifiers), source.plain)
        fields.append((text, Field(show, source.reads)))
    for name, field in fields:
        yield name, _labelled(name, field) if "l" in modifiers and not with_headings else field


def _labelled(name: str, field: Field) -> Field:
    return Field(lambda ad: f"{name} = {field.show(ad)}", field.reads)


def _punctuation(modifiers: str) -> tuple[str, str]:
    """What starts a row, and what stands between its values. Of two rival letters the last wins."""
    after, before = "", " "
    for letter in modifiers:
        after = {",": ",", "n": "\n"}.get(letter, after)
        before = {"t": "\t", "g": ""}.get(letter, before)
    return "\n" if "g" in modifiers else "", after + before


def _only(ad: ClassAd, wanted: set[str]) -> ClassAd:
    return ClassAd({name: ad[name] for name in ad if name.lower() in wanted})


def _one_by_one(ad: ClassAd) -> list[ClassAd]:
    """An ad prints its shortest names first, but the commands list them by alphabet."""
    return [ClassAd({name: ad[name]}) for name in sorted(ad, key=str.lower)]


def _new_form(ad: ClassAd) -> str:
    return "[ " + "; ".join(str(one)[2:-2] for one in _one_by_one(ad)) + " ]"


def _json(ad: ClassAd) -> str:
    return "{" + ",".join(one.to_json()[1:-2] for one in _one_by_one(ad)) + "\n}"


def _json_line(ad: ClassAd) -> str:
    # A line break inside a JSON string is escaped, so these are all layout.
    return "".join(line.lstrip(" ") for line in _json(ad).split("\n")) + "\n"


def _print_each(show: Callable[[ClassAd], str], ads: Iterable[ClassAd]) -> None:
    sys.stdout.writelines(map(show, ads))


def _print_list(
    show: Callable[[ClassAd], str], brackets: str, if_empty: str, ads: Iterable[ClassAd]
) -> None:
    lead, ending = brackets[0], if_empty
    for ad in ads:
        sys.stdout.write(f"{lead}\n{show(ad)}\n")
        lead, ending = ",", brackets[1] + "\n"
    sys.stdout.write(ending)
