"""The `$FUNCTION(...)` macros. Each takes the expanded text between its parentheses.

Where an argument may be a macro's name or a value, the name is tried first. Errors carry no place:
the table adds it.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Protocol

from kuntur.errors import KunturError
from kuntur.formats.macros import values
from kuntur.model.jobs import NODE_PLACEHOLDER
from kuntur.patterns import on_demand

MAX_FORMAT_WIDTH = 9999

_PRINTF = on_demand(
    r"((?:[^%]|%%)*)%([-+ #0']*)([0-9]{0,4}(?:\.[0-9]{0,4})?)(?:hh|ll|[hlLqjzt])?([a-zA-Z])"
    r"((?:[^%]|%%)*)"
)
_ARGUMENT_TOKEN = on_demand(r'"(?:[^"\\]|\\.)*"|[][(){},]')
_FILENAME = on_demand(r"F[fpdnxbqawuFPDNXBQAWU]*")


class Scope(Protocol):
    """What a function may ask of the table."""

    def lookup(self, name: str) -> str | None:
        """A macro's expanded value."""

    def environment(self, name: str) -> str | None:
        """An environment variable's expanded value."""

    def random_below(self, count: int) -> int: ...

    @property
    def cwd(self) -> str: ...


Function = Callable[[Scope, str], str]


def find_function(name: str) -> Function | None:
    if _FILENAME.fullmatch(name):
        return partial(_filename, name[1:].lower())
    return _FUNCTIONS.get(name)


@lru_cache(maxsize=256)
def split_arguments(body: str, most: int = -1) -> tuple[str, ...]:
    """Cut at no more than `most` commas, leaving those in brackets and strings alone."""
    arguments: list[str] = []
    start = depth = 0
    for token in _ARGUMENT_TOKEN.finditer(body):
        if token[0] in "([{":
            depth += 1
        elif token[0] in ")]}":
            depth -= 1
        elif token[0] == "," and depth <= 0 and len(arguments) != most:
            arguments.append(body[start : token.start()])
            start = token.end()
    return (*arguments, body[start:])


def _resolve(scope: Scope, argument: str) -> str:
    value = scope.lookup(argument.strip())
    return argument if value is None else value


def _integer(scope: Scope, function: str, argument: str) -> int:
    text = _resolve(scope, argument)
    number = values.as_integer(text)
    if number is None:
        raise _not_a_number(function, argument, text)
    return number


def _refuse_node(function: str, text: str) -> None:
    """What stands for a node's number must stay whole until the node starts."""
    if NODE_PLACEHOLDER in text:
        raise KunturError(
            f"${function}() cannot work on $(Node), which is known only when a node starts",
            remedy="Write $(Node) as it is, or give each kind of node its own queue statement.",
        )


def _not_a_number(function: str, argument: str, text: str) -> KunturError:
    _refuse_node(function, text)
    subject = repr(text[:80]) if text == argument else f"{argument.strip()} ({text[:80]!r})"
    return KunturError(
        f"${function}() needs a number, but {subject} is not one",
        remedy="Give it a number, an arithmetic expression, or the name of a macro that holds one.",
    )


@lru_cache(maxsize=64)
def _printf(function: str, layout: str, letters: str) -> tuple[str, str]:
    """Python's spelling of a C format with one conversion, and that conversion's letter."""
    found = _PRINTF.fullmatch(layout)
    if not found or found[4] not in letters:
        raise KunturError(
            f"{layout[:80]!r} is not a format that ${function}() can use",
            remedy=f"Use one conversion, such as %{letters[0]}, at most {MAX_FORMAT_WIDTH} wide.",
        )
    before, flags, width, letter, after = found.groups()
    flags = flags.replace("'", "")
    return f"{before}%{flags}{width}{letter}{after}", letter


def _int(scope: Scope, body: str) -> str:
    argument, *layout = split_arguments(body, 1)
    number = _integer(scope, "INT", argument)
    if not layout:
        return str(number)
    pattern, letter = _printf("INT", layout[0], "diuoxX")
    return pattern % (number if letter in "di" else number % (1 << 64))


def _real(scope: Scope, body: str) -> str:
    argument, *layout = split_arguments(body, 1)
    text = _resolve(scope, argument)
    number = values.as_real(text)
    if number is None:
        raise _not_a_number("REAL", argument, text)
    if not layout:
        return f"{number:.16G}"
    printed = _printf("REAL", layout[0], "fFeEgG")[0] % number
    return printed if "." in printed else printed + ".0"


def _string(scope: Scope, body: str) -> str:
    argument, *layout = split_arguments(body, 1)
    text = _resolve(scope, argument)
    # Only a literal or a function call can give a string.
    if ('"' in text or "(" in text) and isinstance(value := values.evaluate(text), str):
        text = value
    if not layout:
        return text
    printed = _printf("STRING", layout[0], "s")[0] % text
    if printed.count(NODE_PLACEHOLDER) != text.count(NODE_PLACEHOLDER):
        _refuse_node("STRING", text)
    return printed


def _eval(scope: Scope, body: str) -> str:
    from kuntur import classad

    text = _resolve(scope, body)
    value = values.evaluate(text)
    if value is None:
        _refuse_node("EVAL", text)
        return text
    return value if isinstance(value, str) else classad.unparse(value)


def _env(scope: Scope, body: str) -> str:
    name, colon, default = body.partition(":")
    value = scope.environment(name)
    if value is None:
        return default if colon else "UNDEFINED"
    return value


def _substr(scope: Scope, body: str) -> str:
    name, *bounds = split_arguments(body, 2)
    if not bounds:
        raise KunturError("$SUBSTR() has no start", remedy="Write $SUBSTR(name, start[, length]).")
    text = scope.lookup(name.strip()) or ""
    _refuse_node("SUBSTR", text)
    rest = text[_integer(scope, "SUBSTR", bounds[0]) :]
    return rest[: _integer(scope, "SUBSTR", bounds[1])] if len(bounds) > 1 else rest


def _choice(scope: Scope, body: str) -> str:
    argument, *items = body.split(",")
    index = _integer(scope, "CHOICE", argument)
    if len(items) == 1:
        listed = scope.lookup(items[0].strip())
        if listed is None:
            raise KunturError(
                f"$CHOICE() finds no list named {items[0].strip()!r}",
                remedy="Define that macro, or write the items: $CHOICE(index, a, b, c).",
            )
        items = listed.split(",")
    if not 0 <= index < len(items):
        raise KunturError(
            f"$CHOICE() has no item {index} in its list of {len(items)}",
            remedy="Items count from 0. Lengthen the list, or keep the index within it.",
        )
    return items[index].strip()


def _random_choice(scope: Scope, body: str) -> str:
    items = [item.strip() for item in body.split(",") if item.strip()]
    if len(items) == 1 and (listed := scope.lookup(items[0])) is not None:
        items = values.split_words(listed)
    if not items:
        raise KunturError(
            "$RANDOM_CHOICE() has nothing to choose from", remedy="Write $RANDOM_CHOICE(a, b, c)."
        )
    return items[scope.random_below(len(items))]


def _random_integer(scope: Scope, body: str) -> str:
    numbers = [_integer(scope, "RANDOM_INTEGER", part) for part in split_arguments(body)]
    if len(numbers) == 2:
        numbers.append(1)
    if len(numbers) != 3 or numbers[0] > numbers[1] or numbers[2] < 1:
        raise KunturError(
            f"$RANDOM_INTEGER({body[:80]}) has no number to choose",
            remedy="Write $RANDOM_INTEGER(min, max[, step]), with min <= max and step >= 1.",
        )
    low, high, step = numbers
    return str(low + step * scope.random_below((high - low) // step + 1))


def _path(scope: Scope, argument: str) -> str:
    path = _resolve(scope, argument)
    return path[1:-1] if len(path) > 1 and path[0] == path[-1] and path[0] in "\"'" else path


def _filename(letters: str, scope: Scope, body: str) -> str:
    path = _path(scope, body)
    if "f" in letters and not path.startswith("/"):
        path = f"{scope.cwd.rstrip('/')}/{path.removeprefix('./')}"
    if "u" in letters:
        path = path.replace("\\", "/")
    path = _path_parts(letters, path)
    if "w" in letters:
        path = path.replace("/", "\\")
    if "q" in letters:
        return f"'{path}'" if "a" in letters else f'"{path}"'
    return path


def _path_parts(letters: str, path: str) -> str:
    cut = path.rfind("/") + 1
    folder, name = path[:cut], path[cut:]
    dot = name.rfind(".")
    stem, extension = (name[:dot], name[dot:]) if dot > 0 else (name, "")
    if "d" in letters:
        folder = "/".join(folder.split("/")[-1 - letters.count("d") :])
    elif "p" not in letters:
        if "n" not in letters and "x" not in letters:
            return path
        folder = ""
    if "n" in letters:
        return folder + (name if "x" in letters else stem)
    if "x" in letters:
        # A folder with only the extension would name nothing, so the whole name stays.
        return folder + name if folder else extension[1:] if "b" in letters else extension
    return folder[:-1] if "b" in letters else folder


def _basename(scope: Scope, body: str) -> str:
    argument, comma, suffix = body.rpartition(",")
    name = _path_parts("nx", _path(scope, argument if comma else body))
    suffix = suffix.strip()
    if comma and suffix and name.lower().endswith(suffix.lower()):
        return name[: -len(suffix)]
    return name


_FUNCTIONS: dict[str, Function] = {
    "BASENAME": _basename,
    "CHOICE": _choice,
    "DIRNAME": partial(_filename, "p"),
    "ENV": _env,
    "EVAL": _eval,
    "INT": _int,
    "RANDOM_CHOICE": _random_choice,
    "RANDOM_INTEGER": _random_integer,
    "REAL": _real,
    "STRING": _string,
    "SUBSTR": _substr,
}
