"""A job's arguments, in HTCondor's two styles.

The old style (attribute `Args`) splits at white space and cannot group. The new style (attribute
`Arguments`) groups with single quotes; a submit file wraps it in double quotes, and the job ad
holds it without them.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from kuntur.errors import KunturError

if TYPE_CHECKING:
    from kuntur.classad import ClassAd

_PLAIN_WORD = re.compile(r"[^ \t\r\n]+")
_GROUP = re.compile(r"'((?:[^']|'')*+)'")
_WORD_OR_OPEN_QUOTE = re.compile(r"(?:[^ \t\r\n']|'(?:[^']|'')*+')++|'")
_NEEDS_QUOTES = re.compile(r"[ \t\r\n']+")
_DOUBLE_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
_BARE_DOUBLE_QUOTE = re.compile(r'(?<!\\)"')


class QuotingError(KunturError):
    """Arguments or an environment break the rules of their style."""


def is_new_style(command_value: str) -> bool:
    return command_value.lstrip().startswith('"')


def split_old(text: str) -> list[str]:
    """Split the value of `Args`."""
    return _PLAIN_WORD.findall(text)


def split_new(text: str) -> list[str]:
    """Split the value of `Arguments` or `Environment`."""
    if "'" not in text:
        return split_old(text)
    words = []
    for word in _WORD_OR_OPEN_QUOTE.finditer(text):
        if word[0] == "'":
            raise QuotingError(
                f"the single quote at {text[word.start() :][:40]} is never closed",
                remedy="Close it. For an apostrophe, double it inside single quotes: 'it''s'.",
            )
        words.append(_GROUP.sub(lambda group: group[1].replace("''", "'"), word[0]))
    return words


def join_new(words: Iterable[str]) -> str:
    """The inverse of `split_new`. As in HTCondor, only the characters that need it are quoted."""
    return " ".join(_NEEDS_QUOTES.sub(_quote, word) if word else "''" for word in words)


def _quote(special: re.Match[str]) -> str:
    return "'" + special[0].replace("'", "''") + "'"


def unwrap_new(command_value: str) -> str:
    """Remove the double quotes that a submit file puts around the new style."""
    text = command_value.strip()
    quoted = _DOUBLE_QUOTED.match(text)
    if quoted is None:
        raise QuotingError(
            "the opening double quote is never closed", remedy='End the value with a ".'
        )
    if quoted.end() < len(text):
        raise QuotingError(
            f"there is text after the closing double quote: {text[quoted.end() :].strip()[:40]}",
            remedy="Put one pair of double quotes around the whole value, group words with single "
            'quotes, and write "" for a double quote.',
        )
    return quoted[1].replace('""', '"')


def parse_arguments(command_value: str) -> list[str]:
    """Split the value of a submit file's `arguments`, whichever its style."""
    if is_new_style(command_value):
        return split_new(unwrap_new(command_value))
    if '"' in command_value and (bare := _BARE_DOUBLE_QUOTE.search(command_value)):
        raise QuotingError(
            f"the double quote at {command_value[bare.start() :][:40]} does not group words here",
            remedy="To group words, wrap the whole value in double quotes and the group in single "
            'ones: "one \'two words\'". For a literal double quote, write \\".',
        )
    return split_old(command_value.replace('\\"', '"'))


def job_arguments(ad: ClassAd) -> list[str]:
    """What follows the program's name on the job's command line."""
    new = ad.string("Arguments", None)
    if new is not None:
        return split_new(new)
    return split_old(ad.string("Args", ""))
