"""Read the value of `SLOT_TYPE_<N>`: `cpus=2, mem=4G, gpus=1:Capability >= 8, 25%`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction

from kuntur.classad import Expr
from kuntur.errors import KunturError
from kuntur.formats.config.knob import parse_expression

_NUMBER = r"(?:\d{1,18}(?:\.\d{0,18})?|\.\d{1,18})"
_ITEM = re.compile(
    rf"""\s*(?:(?P<resource>\w+)\s*=\s*)?
    (?: (?P<auto>auto(?:matic)?) | (?P<minimal>min(?:imal)?)
      | (?P<number>{_NUMBER})\s*
        (?: (?P<percent>%) | /\s*(?P<divisor>{_NUMBER}) | (?P<unit>[kmgtp])(?:i?b)?(?!\s*=) )?
    )(?:\s+|$|(?<=\s))""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|.', re.DOTALL)
# Any beginning of one of these words names the resource. Swap is read, and not divided.
_STANDARD = {
    "cpus": "cpus",
    "ram": "memory",
    "memory": "memory",
    "swap": "swap",
    "virtualmemory": "swap",
    "disk": "disk",
}
_KIB_IN_UNIT = {"memory": 1024, "disk": 1, "swap": 1}
_MINIMAL = Fraction(1, 128)
_REMEDY = (
    "Write it like `1/4`, `25%` or `cpus=2, memory=4G, disk=auto`. "
    "For arithmetic, put it in a macro and write $INT(name)."
)


@dataclass(frozen=True)
class Share:
    """An amount, or a fraction of the machine's, or with neither an equal part of what is left."""

    amount: int | None = None
    fraction: Fraction | None = None
    constraint: Expr | None = None  # on each device

    def of(self, total: int) -> int | None:
        return self.amount if self.fraction is None else int(self.fraction * total)


@dataclass
class Shares:
    named: dict[str, Share] = field(default_factory=dict)  # by the resource's name in lower case
    others: Share = Share()

    def __getitem__(self, resource: str) -> Share:
        return self.named.get(resource.lower(), self.others)


def parse_shares(text: str, custom: set[str]) -> Shares:
    """`custom` has the site's own resources in lower case, whose names are never abbreviations."""
    shares = Shares()
    for part in _parts(text):
        items, _, constraint = (piece.strip() for piece in part.partition(":"))
        resource, position = "", 0
        while position < len(items):
            item = _ITEM.match(items, position)
            if item is None:
                raise KunturError(f"cannot be read from `{items[position:]}` on", remedy=_REMEDY)
            position = item.end()
            resource = _full_name((item["resource"] or "").lower(), custom)
            share = _share(item, resource)
            if resource:
                shares.named[resource] = share
            elif share.amount:
                raise KunturError(f"does not say what `{item[0].strip()}` counts", remedy=_REMEDY)
            else:
                shares.others = share
        if constraint:
            if not resource or resource in _STANDARD:
                raise KunturError(
                    f"has the constraint `{constraint}` on something that has no devices",
                    remedy="Put it after a number of devices: `gpus=1:Capability >= 8.0`.",
                )
            shares.named[resource] = replace(
                shares.named[resource], constraint=_constraint(constraint)
            )
    return shares


def _parts(text: str) -> Iterator[str]:
    """Split at line ends and commas, but not at those inside a constraint's brackets or strings."""
    depth = start = 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if token[0] in ",\n" and depth <= 0:
            yield text[start : token.start()]
            start = token.end()
    yield text[start:]


def _full_name(written: str, custom: set[str]) -> str:
    if not written or written in custom:
        return written
    return next((name for word, name in _STANDARD.items() if word.startswith(written)), written)


def _share(item: re.Match[str], resource: str) -> Share:
    if not item["number"]:
        return Share(fraction=_MINIMAL if item["minimal"] else None)
    number = Fraction(item["number"])
    if item["percent"] or item["divisor"]:
        divisor = Fraction(item["divisor"] or 100)
        if not divisor or number > divisor:
            raise KunturError(
                f"asks for more than the whole machine with `{item[0].strip()}`", remedy=_REMEDY
            )
        return Share(fraction=number / divisor)
    if item["unit"]:
        if resource not in _KIB_IN_UNIT:
            raise KunturError(
                f"has a unit in `{item[0].strip()}`", remedy="Only memory and disk take one."
            )
        number *= Fraction(1024 ** "kmgtp".index(item["unit"].lower()), _KIB_IN_UNIT[resource])
    return Share(amount=int(number))


def _constraint(text: str) -> Expr:
    try:
        return parse_expression(text)
    except KunturError as problem:
        raise KunturError(
            f"has a constraint that {problem.cause}", remedy="End the constraint with a comma."
        ) from None
