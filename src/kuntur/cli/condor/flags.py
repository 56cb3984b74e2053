"""Read a command line by HTCondor's rules.

A flag has one dash or two, may be cut short down to its `shortest` letters, and may carry
modifiers after a colon. The first flag that fits wins. Any other flag is refused, never ignored.
"""

import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from kuntur.errors import KunturError


class Flag(NamedTuple):
    """`takes` names the values that follow; if it ends in `...`, they run to the next flag."""

    name: str
    shortest: int
    takes: str
    help: str
    modifiers: str = ""  # what may follow a colon, as the help shows it
    aliases: tuple[tuple[str, int], ...] = ()

    def answers_to(self, typed: str) -> bool:
        spellings = ((self.name, self.shortest), *self.aliases)
        return any(len(typed) >= least and name.startswith(typed) for name, least in spellings)


class Given(NamedTuple):
    """A flag as it was used, under its full name. A plain word has the name `WORD`."""

    name: str
    values: tuple[str, ...] = ()
    modifiers: str = ""

    @property
    def value(self) -> str:
        return self.values[0]


WORD = ""
_HELP = Flag("help", 1, "", "show this text")
_VERSION = Flag("version", 4, "", "print what condor_version does")  # -v may mean -verbose


class Arguments:
    """A whole command line, in its order."""

    def __init__(self, given: Iterable[Given]) -> None:
        self._given = list(given)

    def __contains__(self, name: str) -> bool:
        return bool(self.each(name))

    def each(self, *names: str) -> list[Given]:
        return [given for given in self._given if given.name in names]

    def last(self, *names: str) -> Given | None:
        return next(reversed(self.each(*names)), None)

    def values(self, name: str) -> list[str]:
        return [value for given in self.each(name) for value in given.values]

    def integer(self, name: str) -> int | None:
        if (given := self.last(name)) is None:
            return None
        if (number := whole_number(given.value)) is None:
            raise KunturError(
                f"-{name} needs a whole number, not {given.value!r}",
                remedy=f"For example: -{name} 10",
            )
        return number


class Syntax(NamedTuple):
    """A command's flags. `missing` names, between spaces, those that only HTCondor has."""

    name: str
    operands: str
    purpose: str
    flags: Sequence[Flag]
    missing: str
    examples: Sequence[str]

    def parse(self, words: Iterable[str]) -> Arguments:
        return Arguments(self.scan(deque(words)))

    def scan(self, words: deque[str]) -> Iterator[Given]:
        """Consume `words` lazily, so that between items the caller may take a word as it is."""
        while words:
            word = words.popleft()
            if not _is_flag(word):
                yield Given(WORD, (word,))
                continue
            typed, _, modifiers = word[1:].removeprefix("-").partition(":")
            flag = self._find(typed, word)
            if flag is _HELP:
                sys.stdout.write(self.help())
                raise SystemExit(0)
            if flag is _VERSION:
                from kuntur.cli.condor import version

                raise SystemExit(version.main([]))
            if modifiers and not flag.modifiers:
                raise self.misuse(f"-{flag.name} takes nothing after a colon")
            yield Given(flag.name, self._take(flag, words), modifiers)

    def misuse(self, cause: str) -> KunturError:
        return KunturError(cause, remedy=f"See `{self.name} -help`.")

    def help(self) -> str:
        rows = [(_synopsis(flag), flag.help) for flag in self._all_flags()]
        width = max(len(synopsis) for synopsis, _ in rows)
        lines = [
            f"Usage: {self.name} [options] {self.operands}",
            self.purpose,
            "",
            "Options, with one dash or two, and cut short if you like:",
            *(f"  {synopsis:<{width}}  {text}" for synopsis, text in rows),
            "",
            "Examples:",
            *(f"  {self.name} {example}" for example in self.examples),
        ]
        return "\n".join(lines) + "\n"

    def _all_flags(self) -> list[Flag]:
        own = {flag.name for flag in self.flags}
        return [*self.flags, *(flag for flag in (_VERSION, _HELP) if flag.name not in own)]

    def _find(self, typed: str, word: str) -> Flag:
        flags = self._all_flags()
        for flag in flags:
            if flag.answers_to(typed):
                return flag
        for name in self.missing.split():
            if typed and name.startswith(typed):
                meant = "" if typed == name else f" (given as {word})"
                raise KunturError(
                    f"HTCondor's -{name}{meant} is not supported by Kuntur",
                    remedy=f"Nothing was done. `{self.name} -help` lists what is supported.",
                )
        import difflib

        near = difflib.get_close_matches(typed, [flag.name for flag in flags], n=1)
        guess = f"; did you mean -{near[0]}?" if near else ""
        raise self.misuse(f"unrecognized argument {word}{guess}")

    def _take(self, flag: Flag, words: deque[str]) -> tuple[str, ...]:
        count = len(flag.takes.split())
        if flag.takes.endswith("..."):
            count = next((n for n, word in enumerate(words) if _is_flag(word)), len(words))
        if flag.takes and not 0 < count <= len(words):
            raise self.misuse(f"-{flag.name} requires another argument: {flag.takes}")
        return tuple(words.popleft() for _ in range(count))


def whole_number(text: str) -> int | None:
    """The number in `text`, if it is one that a ClassAd can hold."""
    digits = text[1:] if text[:1] in "+-" else text
    return int(text) if digits.isascii() and digits.isdigit() and len(digits) < 19 else None


def _is_flag(word: str) -> bool:
    return word.startswith("-") and word != "-"


def _synopsis(flag: Flag) -> str:
    names = ", ".join(f"-{name}" for name in (flag.name, *dict(flag.aliases)))
    modifiers = f"[:{flag.modifiers}]" if flag.modifiers else ""
    return f"{names}{modifiers} {flag.takes}".rstrip()
