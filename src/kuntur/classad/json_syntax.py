r"""Ads as JSON, in which `null` is undefined and an expression is the string `\/Expr(...)\/`."""

import json
import math
import re
from collections.abc import Iterator

from kuntur.classad.ad import ClassAd, to_stored
from kuntur.classad.expr import parse
from kuntur.classad.limits import ParseError, nested_too_deeply
from kuntur.classad.nodes import ListOf, Literal, Node, Record
from kuntur.classad.printer import Style, in_print_order, print_scalar, print_tree
from kuntur.classad.values import INT_MAX, INT_MIN, UNDEFINED, RelTime

_ESCAPED = {code: f"\\u{code:04X}" for code in range(32)} | {
    ord(char): "\\" + letter for char, letter in zip('\b\f\n\r\t\\"', 'bfnrt\\"', strict=True)
}
_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?', re.DOTALL)
# No ClassAd string holds NUL, so it can mark the strings that are expressions.
_EXPRESSION_MARK = "\0Expr"


def print_json(node: Node, indent: str = "\n") -> str:
    inner = indent + "  "
    match node:
        case Record(fields):
            lines = [
                f'{inner}"{name.translate(_ESCAPED)}": {print_json(value, inner)}'
                for name, value in in_print_order(fields)
            ]
            return "{" + ",".join(lines) + indent + "}"
        case ListOf(members):
            lines = [inner + print_json(member, inner) for member in members]
            return "[" + ",".join(lines) + indent + "]"
        case Literal(str(text)):
            return '"' + text.replace("\0", "\ufffd").translate(_ESCAPED) + '"'
        case Literal(int(number) | float(number) | RelTime(number)) if math.isfinite(number):
            return print_scalar(number, Style.OLD)
        case Literal(value) if value is UNDEFINED:
            return "null"
        case _:
            return f'"\\/Expr({print_tree(node, Style.NEW).translate(_ESCAPED)})\\/"'


def read_json(text: str) -> Iterator[ClassAd]:
    """The ads in an array of objects, or in objects that follow one another."""
    # A JSON decoder reads `\/` as `/`, and so cannot tell an expression from a string like one.
    text = _STRING.sub(_mark_expression, text)
    decoder = json.JSONDecoder(strict=False, parse_int=_integer)
    gap = re.compile(r"[\s,]*")
    position = 0
    while (space := gap.match(text, position)) and space.end() < len(text):
        try:
            data, position = decoder.raw_decode(text, space.end())
            ads = [to_stored(_convert(ad)) for ad in (data if isinstance(data, list) else [data])]
        except json.JSONDecodeError as error:
            raise ParseError(
                f"this is not JSON: {error.msg.lower()}",
                where=f"line {error.lineno}, column {error.colno}",
                remedy="Check the quotes, commas and brackets there.",
            ) from None
        except RecursionError:
            raise nested_too_deeply() from None
        for ad in ads:
            if not isinstance(ad, ClassAd):
                raise ParseError(
                    "the JSON holds something other than ads",
                    remedy="Give an object, or an array of objects.",
                )
            yield ad


def _mark_expression(string: re.Match[str]) -> str:
    text = string[0]
    if text.startswith(r'"\/Expr(') and text.endswith(r')\/"'):
        return '"' + _EXPRESSION_MARK + text[len(r'"\/Expr(') : -len(r')\/"')] + '"'
    return text


def _integer(digits: str) -> int:
    number = int(digits[:30])
    return number if INT_MIN <= number <= INT_MAX else 0  # As for a literal.


def _convert(data: object) -> object:
    match data:
        case None:
            return UNDEFINED
        case str() if data.startswith(_EXPRESSION_MARK):
            return parse(data.removeprefix(_EXPRESSION_MARK))
        case str() if "\0" in data:
            raise ParseError("a string cannot hold a NUL character", remedy="Remove it.")
        case list():
            return [_convert(member) for member in data]
        case dict():
            return {name: _convert(member) for name, member in data.items()}
        case _:
            return data
