"""Cut text into tokens, one at a time, and word the errors that point into it."""

import re

from kuntur.classad.limits import MAX_TOKENS, ParseError
from kuntur.classad.literals import unescape
from kuntur.classad.names import is_allowed
from kuntur.patterns import on_demand

_NEW_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
_NEW_NAME = r"'[^'\\]*(?:\\.[^'\\]*)*'"
# In old syntax `\"` is a quote, except at the end of a line, where it closes the string.
_OLD_STRING = r'"[^"]*(?:(?<=\\)"(?=[^\n])[^"]*)*"(?:(?<!\\")|(?![^\n]))'


def _token_pattern(string: str) -> re.Pattern[str]:
    return on_demand(
        rf"""\s*(?:
            (?P<name>[A-Za-z_]\w*)
          | (?P<real>(?:\d+(?:\.\d+)?|\.\d+)[eE][+-]?\d+|\d*\.\d+)
          | (?P<integer>\d+\.?)
          | (?P<comment>//[^\n]*|/\*.*?\*/)
          | (?P<symbol>=[?!]?=|>>>?|<<|[<>!]=|&&|\|\||\?\s*:|/(?!\*)|[-+*%~^?:;,.\[\](){{}}&|<>=!])
          | (?P<string>{string})
          | (?P<quoted>{_NEW_NAME})
          | (?P<end>\Z)
          | (?P<stray>.)
        )""",
        re.VERBOSE | re.DOTALL | re.ASCII,
    )


_PATTERNS: dict[bool, re.Pattern[str]] = {}
_SYNONYMS = {"=?=": "is", "=!=": "isnt"}
_WORDS = {"is": "is", "isnt": "isnt"} | dict.fromkeys(
    ("true", "false", "undefined", "error"), "constant"
)
_UNCLOSED = {
    '"': ("this string is never closed", 'End it with `"`, and write a quote inside it as `\\"`.'),
    "'": ("this quoted name is never closed", "End it with `'`. Strings take double quotes."),
    "/": ("this comment is never closed", "End it with `*/`."),
}


class Lexer:
    """Holds the current token: its `kind`, its `value` and where it starts.

    The kind of an operator or a bracket is its text. The others are `name`, `integer`, `real`,
    `string`, `constant` and `end`.
    """

    def __init__(self, text: str, *, old: bool) -> None:
        if old not in _PATTERNS:
            _PATTERNS[old] = _token_pattern(_OLD_STRING if old else _NEW_STRING)
        self.text = text
        self.old = old
        self.kind = self.value = ""
        self.start = self.end = self.tokens = 0
        self._match = _PATTERNS[old].match
        self.advance()

    def advance(self) -> str:
        """Move to the next token, and give the value of the one that was current."""
        passed = self.value
        kind = "comment"
        while kind == "comment":
            kind, value = self._scan()
        if kind == "symbol":
            kind = "?:" if value[-1] == ":" and value[0] == "?" else _SYNONYMS.get(value, value)
        elif kind == "name":
            kind = _WORDS.get(value.lower(), kind)
        elif kind == "string":
            value = self._string(value[1:-1])
        elif kind == "quoted":
            kind, value = "name", self._quoted_name(value[1:-1])
        elif kind == "stray":
            remedy = "Remove it, or put the text that it belongs to in straight double quotes."
            raise self.error(*_UNCLOSED.get(value, (f"{value!r} has no meaning here", remedy)))
        self.kind, self.value = kind, value
        return passed

    def _scan(self) -> tuple[str, str]:
        token = self._match(self.text, self.end)
        assert token is not None, "`end` and `stray` leave nothing unmatched"
        kind = str(token.lastgroup)
        self.start, self.end = token.span(kind)
        self.tokens += 1
        if self.tokens > MAX_TOKENS:
            raise self.error(
                f"the expression passes the limit of {MAX_TOKENS:,} names, values and operators",
                "Shorten it; a long list of words can be one string, for stringListMember().",
            )
        return kind, token[kind]

    def _string(self, body: str) -> str:
        if self.old:
            text = body.replace('\\"', '"')
        else:
            start, adjacent = self.start, [body]
            while (token := self._match(self.text, self.end)) and token.lastgroup == "string":
                adjacent.append(self._scan()[1][1:-1])
            self.start, text = start, unescape("".join(adjacent))
        if "\0" in text:
            raise self.error("a string cannot hold a NUL character", "Remove it.")
        return text

    def _quoted_name(self, body: str) -> str:
        name = body.replace("\\'", "'") if self.old else unescape(body)
        if not is_allowed(name):
            raise self.error(
                "single quotes enclose the name of an attribute, and this cannot be one",
                "For a string, use double quotes.",
            )
        return name

    @property
    def place(self) -> str:
        """Where the current token is, with the text around it."""
        line_start = self.text.rfind("\n", 0, self.start) + 1
        left = max(line_start, self.start - 30)
        excerpt = self.text[left : self.start + 30].partition("\n")[0].strip()
        excerpt = "".join(char if char.isprintable() else " " for char in excerpt)
        place = f"column {self.start - line_start + 1}"
        if "\n" in self.text.rstrip():
            place = f"line {self.text.count(chr(10), 0, self.start) + 1}, {place}"
        return f"{place} of `{'...' * (left > line_start)}{excerpt}`" if excerpt else place

    def error(self, cause: str, remedy: str) -> ParseError:
        return ParseError(cause, where=self.place, remedy=remedy)
