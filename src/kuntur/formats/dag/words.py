"""One statement of a DAG file, taken word by word. Every complaint shows how it is written."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import NamedTuple

from kuntur.errors import SubmitError
from kuntur.formats.dag.model import InlineText
from kuntur.formats.words import shortened

_NODE = "NODE|ALL_NODES"
_OPTIONS = "[DIR FOLDER] [NOOP] [DONE]"
FORMS = {
    "JOB": f"NAME SUBMIT_FILE {_OPTIONS}",
    "NODE": f"NAME SUBMIT_FILE {_OPTIONS}",
    "FINAL": "NAME SUBMIT_FILE [DIR FOLDER] [NOOP]",
    "SERVICE": f"NAME SUBMIT_FILE {_OPTIONS}",
    "SUBDAG": f"EXTERNAL NAME DAG_FILE {_OPTIONS}",
    "SPLICE": "NAME DAG_FILE [DIR FOLDER]",
    "SUBMIT-DESCRIPTION": "NAME {",
    "INCLUDE": "FILE",
    "PARENT": "NODE... CHILD NODE...",
    "VARS": f'{_NODE} [PREPEND|APPEND] NAME="VALUE"...',
    "SCRIPT": "[DEFER STATUS SECONDS] [DEBUG FILE STDOUT|STDERR|ALL] PRE|POST|HOLD "
    f"{_NODE} PROGRAM [ARGUMENT...]",
    "PRE_SKIP": f"{_NODE} STATUS",
    "RETRY": f"{_NODE} COUNT [UNLESS-EXIT STATUS]",
    "ABORT-DAG-ON": f"{_NODE} STATUS [RETURN STATUS]",
    "PRIORITY": f"{_NODE} NUMBER",
    "CATEGORY": f"{_NODE} CATEGORY",
    "MAXJOBS": "CATEGORY COUNT",
    "DONE": "NODE",
    "SAVE_POINT_FILE": "NODE [FILE]",
    "CONNECT": "SPLICE SPLICE",
    "PIN_IN": "NODE NUMBER",
    "PIN_OUT": "NODE NUMBER",
    "CONFIG": "FILE",
    "SET_JOB_ATTR": "NAME = VALUE",
    "ENV": "GET NAME...` or `ENV SET NAME=VALUE;...",
    "DOT": "FILE [UPDATE|DONT-UPDATE] [OVERWRITE|DONT-OVERWRITE] [INCLUDE FILE]",
    "NODE_STATUS_FILE": "FILE [SECONDS] [ALWAYS-UPDATE]",
    "JOBSTATE_LOG": "FILE",
    "REJECT": "",
}
_REFUSED = {
    "PROVISIONER": "Make it a SERVICE node, or a JOB that is the parent of the first nodes.",
    "WEAK": "Use PARENT, and give the parent a POST script that succeeds, such as /bin/true.",
    "TOLERANCE": "Give the node a POST script that judges $EXIT_CODES.",
    "DATA": "Make it a JOB with `transfer_input_files`.",
}
_KEYWORDS = {keyword.replace("_", "-"): keyword for keyword in FORMS}
_WORD = re.compile(r"""\s*(?:"([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+))""")
_INTEGER = re.compile(r"[+-]?[0-9]{1,10}")
_MOST = 2**31 - 1


class Statement(NamedTuple):
    keyword: str  # as in FORMS
    text: str  # what follows it
    where: str
    inline: InlineText | None = None


def plain(word: str) -> str:
    """Keywords are read in any letter case, and with `_` for `-`."""
    return word.upper().replace("_", "-")


def keyword_of(word: str, line: str, where: str) -> str:
    if keyword := _KEYWORDS.get(word) or _KEYWORDS.get(plain(word)):
        return keyword
    if remedy := _REFUSED.get(word.upper()):
        cause = f"HTCondor's {word.upper()} is not supported by Kuntur"
        raise SubmitError(cause, where=where, remedy=remedy)
    if word.lower() == "queue" or re.match(r"[+\w.]+\s*=", line):
        remedy = "This looks like a submit description. Name its file in a line `JOB NAME FILE`."
    elif near := get_close_matches(plain(word[:80]), _KEYWORDS, n=1):
        remedy = f"Did you mean {_KEYWORDS[near[0]]}?"
    else:
        remedy = "Start a comment with `#`, or end the line above with `\\`."
    raise SubmitError(f"`{shortened(word)}` is not a DAG command", where=where, remedy=remedy)


class Words:
    """A word in quotes may hold spaces."""

    def __init__(self, statement: Statement) -> None:
        self.keyword, self._text, self.where, self.inline = statement
        self._at = 0

    def __bool__(self) -> bool:
        return self._at < len(self._text)

    def __iter__(self) -> Iterator[str]:
        while self:
            yield self.take("a word")

    def take(self, what: str) -> str:
        found = _WORD.match(self._text, self._at)
        word = found and (found[1] or found[2] or found[3])
        if not found or not word:
            raise self.fault(f"{self.keyword} lacks {what}")
        if found[3] and word[0] == '"':
            raise self.fault(f"the quote at {shortened(word)} is not closed at the end of a word")
        self._at = found.end()
        return word

    def integer(self, what: str, least: int = -_MOST, most: int = _MOST) -> int:
        word = self.take(what)
        if not _INTEGER.fullmatch(word):
            raise self.fault(f"{what} must be a whole number, not `{shortened(word)}`")
        if not least <= int(word) <= most:
            bound = f"at least {least}" if int(word) < least else f"at most {most}"
            raise self.fault(f"{what} must be {bound}, not {word}")
        return int(word)

    def option(self, *choices: str) -> str | None:
        """Takes the next word if it is one of these keywords."""
        found = _WORD.match(self._text, self._at)
        if not found or (word := plain(found[3] or "")) not in choices:
            return None
        self._at = found.end()
        return word

    def choice(self, *choices: str) -> str:
        if word := self.option(*choices):
            return word
        wanted = " or ".join(choices)
        raise self.fault(
            f"{self.keyword} needs {wanted} where it has `{shortened(self.take(wanted))}`"
        )

    def rest(self) -> str:
        text, self._at = self._text[self._at :].strip(), len(self._text)
        return text

    def end(self) -> None:
        if text := self.rest():
            remedy = "A comment needs a line of its own." if text[0] == "#" else None
            raise self.fault(f"{self.keyword} does not take `{shortened(text)}`", remedy)

    def fault(self, cause: str, remedy: str | None = None) -> SubmitError:
        form = f"{self.keyword} {FORMS[self.keyword]}".strip()
        return SubmitError(cause, where=self.where, remedy=remedy or f"Write `{form}`.")
