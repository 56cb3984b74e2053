"""Compile patterns written for PCRE with the `regex` library, at a bounded cost.

`regex` can stop a match that runs too long, but not a compilation. So patterns are measured first.
"""

import re
from functools import lru_cache

import regex

from kuntur.classad.limits import (
    MAX_GROUP_NESTING,
    MAX_GROUPS,
    MAX_PATTERN,
    MAX_UNROLLED_PATTERN,
    EvaluationLimit,
)
from kuntur.classad.scope import Budget

_FLAGS = {"i": regex.IGNORECASE, "m": regex.MULTILINE, "s": regex.DOTALL}
_ESCAPE = r"""\\(?: Q.*?(?:\\E|\Z) | [xogkpP]\{[^}]{0,40}\} | x[\da-fA-F]{0,2} | g-?\d{1,3}
    | [gk]<\w{1,40}> | [gk]'\w{1,40}' | [pPc]. | \d{1,3} | .? )"""
_TOKEN = re.compile(
    rf"""(?P<escape>{_ESCAPE})
      | (?P<comment>\(\?\#[^)]*\)?)
      | (?P<options>\(\?(?P<on>[imsxJU]*)(?:-(?P<off>[imsxJU]*))?(?P<scope>[:)]))
      | (?P<named>\(\?(?:'|P?<)(?P<name>\w+)['>])
      | (?P<foreign>\(\?[a-zA-OQS-Z])
      | (?P<repeat>(?:[*+?]|\{{(?P<least>\d{{1,9}})(?:,\d{{0,9}})?\}})(?P<mode>[?+]?))
      | (?P<open>\(\?\||\([?*]?)
      | (?P<set>\[\^?\]?)
      | .""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_SET_TOKEN = re.compile(rf"{_ESCAPE}|\[:\^?[a-z]{{1,6}}:\]|.", re.VERBOSE | re.DOTALL | re.ASCII)
_SPACES = {"h": r"\t\x20\xa0", "v": r"\n\x0b\f\r\x85"}
_ESCAPES_ANYWHERE = {"e": r"\x1b", "E": ""}
_ESCAPES_OUTSIDE_SETS = {
    "z": r"\Z",
    "Z": r"(?=\n?\Z)",
    "N": r"[^\n]",
    "R": rf"(?>\r\n|[{_SPACES['v']}])",
    **{letter: f"[{members}]" for letter, members in _SPACES.items()},
    **{letter.upper(): f"[^{members}]" for letter, members in _SPACES.items()},
}
# `regex` prepares a literal in cubic time, with no timeout, so long ones are cut up by a no-op.
_LONGEST_RUN = 64
_BREAK = "(?!(?!))"
_ANCHORS = frozenset([r"|", r"^", r"$", r"\A", r"\b", r"\B", r"\G", r"\K", r"\z", r"\Z"])
_ESCAPES_OF_REGEX_ALONE = frozenset("LmMuU")
_SMALL_PATTERN_STEPS = 20_000


def compile_pattern(source: bytes, options: str, budget: Budget) -> "regex.Pattern[bytes] | None":
    """The pattern, or None if PCRE would refuse it. Raises EvaluationLimit if it is too costly."""
    if len(source) > MAX_PATTERN:
        raise _too_costly(f"is longer than the limit of {MAX_PATTERN:,} characters")
    translated, steps = _translate(source, options)
    # Charged even when cached, so that the outcome never depends on what ran before.
    budget.spend(steps)
    if translated is None:
        return None
    return (_compile_small if steps < _SMALL_PATTERN_STEPS else _compile_large)(translated, options)


@lru_cache(maxsize=256)
def _translate(source: bytes, options: str) -> tuple[bytes | None, int]:
    """The pattern as `regex` spells it, and about how many steps compiling it is worth."""
    translation = _Translation(source.decode("latin-1"), options)
    try:
        translated = translation.run().encode("latin-1")
    except ValueError:
        return None, 10 * len(source)
    return translated, 100 + 10 * len(source) + 8 * len(translated) + 3 * translation.size


def _compile(pattern: bytes, options: str) -> "regex.Pattern[bytes] | None":
    flags = sum(flag for letter, flag in _FLAGS.items() if letter in options)
    try:
        return regex.compile(pattern, flags | regex.V0, cache_pattern=False)
    except (regex.error, ValueError, OverflowError):
        return None


_compile_small = lru_cache(maxsize=256)(_compile)
_compile_large = lru_cache(maxsize=8)(_compile)  # Each can take megabytes.


def _too_costly(reason: str) -> EvaluationLimit:
    return EvaluationLimit(f"the regular expression {reason}", remedy="Use a simpler pattern.")


class _Translation:
    """One pass that respells a pattern and adds up its size with every repeat written out."""

    def __init__(self, source: str, options: str) -> None:
        self.source = source
        self.position = 0
        self.modes = set(options)
        self.size = 0
        self.last_size = 0  # Of what a repeat would apply to.
        self.groups: list[tuple[int, set[str]]] = []  # The size and the modes before each.
        self.captures = 0
        self.run_length = 0  # Of the items that `regex` might merge into one literal.
        self.names: set[str] = set()

    def run(self) -> str:
        translated = []
        while token := _TOKEN.match(self.source, self.position):
            self.position = token.end()
            translated.append(self._translate(token))
            if self.size > MAX_UNROLLED_PATTERN:
                raise _too_costly(f"repeats past the limit of {MAX_UNROLLED_PATTERN:,} items")
        return "".join(translated)

    def _translate(self, token: re.Match[str]) -> str:
        text, kind = token[0], token.lastgroup
        if kind == "comment":
            return text
        if "x" in self.modes and text in " \t\n\v\f\r#":
            if text == "#":
                self.position = self.source.find("\n", self.position) + 1 or len(self.source)
            return "(?#)"
        if kind == "foreign":
            raise ValueError("not an option of PCRE")
        if kind == "options":
            return self._options(token["on"], token["off"] or "", token["scope"])
        if kind == "repeat":
            return self._repeat(text, int(token["least"] or 1), token["mode"])
        if kind in ("open", "named"):
            self._open()
            self.run_length *= text == "(?|"
            self.captures += text == "(" or kind == "named"
            return self._named_group(token["name"]) if kind == "named" else text
        if text == ")" and self.groups:
            size_before, self.modes = self.groups.pop()
            self.last_size = self.size - size_before
            return text
        if text in _ANCHORS:
            self.size, self.last_size = self.size + 1, 0
            return _ESCAPES_OUTSIDE_SETS.get(text[1:], text)
        if kind == "escape":
            text = self._escape(text, _ESCAPES_OUTSIDE_SETS)
        elif kind == "set":
            text = self._set(text)
        elif text == "{":
            text = r"\{"  # Or `regex` might take it for approximate matching.
        self.last_size = 1 + len(text) // 4
        self.size += self.last_size
        return self._break() + text

    def _break(self) -> str:
        self.run_length += 1
        return "" if self.run_length % _LONGEST_RUN else _BREAK

    def _open(self) -> None:
        self.groups.append((self.size, self.modes))
        self.size += 1
        if self.captures >= MAX_GROUPS:
            raise _too_costly(f"has more than the limit of {MAX_GROUPS:,} groups")
        if len(self.groups) > MAX_GROUP_NESTING:
            raise _too_costly(f"nests groups past the limit of {MAX_GROUP_NESTING} levels")

    def _named_group(self, name: str) -> str:
        if name in self.names and "J" not in self.modes:
            raise ValueError("two groups have one name")
        self.names.add(name)
        return f"(?<{name}>"

    def _options(self, on: str, off: str, scope: str) -> str:
        if scope == ":":
            self._open()
        self.last_size = 0
        self.modes = (self.modes | set(on)) - set(off)
        on, off = ("".join(filter(_FLAGS.__contains__, letters)) for letters in (on, off))
        letters = f"{on}-{off}" if off else on
        return f"(?{letters}{scope}" if letters or scope == ":" else ""

    def _repeat(self, text: str, least: int, mode: str) -> str:
        if not self.last_size:
            raise ValueError("nothing to repeat")
        copies = least + 1 if text[0] in "{+" else 1
        self.size += self.last_size * (copies - 1)
        self.last_size *= copies
        if "U" in self.modes and mode != "+":
            return text.removesuffix("?") if mode else text + "?"
        return text

    def _set(self, opening: str) -> str:
        members = [opening]
        while token := _SET_TOKEN.match(self.source, self.position):
            self.position, text = token.end(), token[0]
            if "i" in self.modes and text[2:-2].lstrip("^") in ("upper", "lower"):
                text = text[:-7] + "alpha:]"
            members.append(self._escape(text, _SPACES) if text[0] == "\\" else text)
            if text == "]":
                break
        return "".join(members)

    def _escape(self, text: str, respelled: dict[str, str]) -> str:
        letter, argument = text[1:2], text[2:].strip("{}<>'")
        if letter in _ESCAPES_OF_REGEX_ALONE:
            raise ValueError("not an escape of PCRE")
        if letter == "Q":
            return "".join(
                (self._break() if respelled is not _SPACES else "") + _byte(ord(char))
                for char in text[2:].removesuffix(r"\E")
            )
        if letter in ("x", "o"):
            return _byte(int(argument or "0", 16 if letter == "x" else 8))
        if letter == "c" and len(text) == 3:
            return _byte(ord(text[2].upper()[0]) ^ 64)
        if letter == "g" and text[2:3] in ("<", "'"):
            return f"(?{argument})" if argument.isdecimal() else f"(?&{argument})"
        if letter in ("g", "k") and argument:
            relative = argument.startswith("-")
            return rf"\g<{self.captures + 1 + int(argument) if relative else argument}>"
        return (respelled | _ESCAPES_ANYWHERE).get(letter, text)


def _byte(code: int) -> str:
    if not 0 <= code <= 255:
        raise ValueError("not a byte")
    return rf"\x{code:02x}"
