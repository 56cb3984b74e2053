"""A job's arguments, environment and user.

Version 1 of arguments is split at white space. In version 2, single quotes group.
"""

import pwd
import re
from functools import lru_cache

from kuntur.classad.functions.registry import builtin, undefined_or_error
from kuntur.classad.scope import Result, Scope
from kuntur.classad.values import ERROR, UNDEFINED, to_bytes

_WORD = re.compile(r"[^ \t\n\r]+")
_WORD_WITH_QUOTES = re.compile(r"(?:[^ \t\n\r']+|'[^']*')+")
_QUOTED = re.compile(r"'((?:[^']|'')*)'")
_NEEDS_QUOTES = re.compile(r"[ \t\n\r']+")
# An old environment that begins with one of these is separated by it.
_ENVIRONMENT_DELIMITERS = tuple("!#$%&*+,-/:;<>?@^`|~\x1f")
_LONGEST_USER_NAME = 256
# A look-up may ask a directory server, so one evaluation gets only a few.
_ACCOUNT_LOOKUP_STEPS = 5_000


def _split(scope: Scope, text: str) -> list[str] | None:
    scope.budget.spend(len(text) // 4 + 2 * sum(map(text.count, " \t\n\r'")))
    if text.count("'") % 2:
        return None
    return [
        _QUOTED.sub(lambda quoted: quoted[1].replace("''", "'"), word) if "'" in word else word
        for word in _WORD_WITH_QUOTES.findall(text)
    ]


def _join(scope: Scope, words: list[str]) -> str:
    def quote(run: re.Match[str]) -> str:
        scope.budget.spend(4)
        return "'" + run[0].replace("'", "''") + "'"

    scope.budget.spend(2 * len(words))
    return " ".join(_NEEDS_QUOTES.sub(quote, word) or "''" for word in words)


@builtin("argsToList")
def arguments_to_list(scope: Scope, text: Result, version: Result = 2) -> Result:
    if not isinstance(text, str) or type(version) is not int or version not in (1, 2):
        return ERROR
    scope.budget.spend(len(text) // 2)
    words = _WORD.findall(text) if version == 1 else _split(scope, text)
    return ERROR if words is None else [*words]


@builtin("listToArgs")
def list_to_arguments(scope: Scope, members: Result, version: Result = 2) -> Result:
    if not isinstance(members, list) or type(version) is not int or version not in (1, 2):
        return ERROR
    words = [word for word in members if isinstance(word, str)]
    if len(words) < len(members):
        return ERROR
    if version == 2:
        return _join(scope, words)
    return " ".join(words).lstrip(" ") if _WORD.fullmatch("x" + "".join(words)) else ERROR


def _environment(scope: Scope, settings: list[str]) -> Result:
    """Sorted by name, with the last setting of each. A bare `$$(name)` is filled in on a match."""
    scope.budget.spend(4 * len(settings))
    if any(item[:1] == "=" or ("=" not in item and "$$" not in item) for item in settings):
        return ERROR
    by_name = {to_bytes(setting.partition("=")[0]): setting for setting in settings}
    return _join(scope, [by_name[name] for name in sorted(by_name)])


@builtin("envV1ToV2")
def convert_environment(scope: Scope, text: Result) -> Result:
    if not isinstance(text, str):
        return undefined_or_error(text)
    scope.budget.spend(len(text) // 4)
    delimiter = text[0] if text.startswith(_ENVIRONMENT_DELIMITERS) else ";"
    settings = [item.lstrip(" \t\r") for item in text.replace(delimiter, "\n").split("\n")]
    return _environment(scope, [setting for setting in settings if setting])


@builtin("mergeEnvironment")
def merge_environments(scope: Scope, *texts: Result) -> Result:
    settings: list[str] = []
    for text in texts:
        if text is UNDEFINED:
            continue
        if not isinstance(text, str) or (words := _split(scope, text)) is None:
            return ERROR
        settings += words
    return _environment(scope, settings)


@lru_cache(maxsize=1024)
def _home_of(user: str) -> str | None:
    try:
        return pwd.getpwnam(user).pw_dir
    except (KeyError, ValueError):
        return None


@builtin("userHome")
def user_home(scope: Scope, user: Result, default: Result = "") -> Result:
    if isinstance(user, str) and len(user) <= _LONGEST_USER_NAME:
        scope.budget.spend(_ACCOUNT_LOOKUP_STEPS)
        if (home := _home_of(user)) is not None:
            return home
    if isinstance(default, str) and default:
        return default
    return UNDEFINED if isinstance(user, str) else undefined_or_error(user)


@builtin("userMap")
def user_map(
    scope: Scope, name: Result, user: Result, preferred: Result = "", default: Result = UNDEFINED
) -> Result:
    """A pool has no maps, so every user is one that the map lacks."""
    return ERROR if ERROR in (name, user) else default
