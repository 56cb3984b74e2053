"""Spot a bare size that was probably meant in another unit, such as `request_memory = 8`."""

import math
import re
from functools import lru_cache

from kuntur.formats.submit.values import KIB, MIB

_BARE_NUMBER = re.compile(r"\s*([0-9]{1,18}(?:\.[0-9]{1,9})?)\s*")
_UNIT_NAMES = {KIB: "KiB", MIB: "MiB"}
_LIKE_GIGABYTES = 32
_LIKE_MEGABYTES = 999  # of disk: less than the least that a slot is given
_LIKE_BYTES = {MIB: 2**26, KIB: 10**9}


@lru_cache(maxsize=256)
def unit_slip(command: str, text: str, unit: int) -> str | None:
    """A warning with the line to write instead. A bare number counts `unit` bytes."""
    if not (bare := _BARE_NUMBER.fullmatch(text)) or not (number := float(bare[1])):
        return None
    written, unit_name = bare[1], _UNIT_NAMES[unit]
    asks = f"`{command} = {written}` asks for {written} {unit_name}"
    if number >= _LIKE_BYTES[unit]:
        meant = f"{math.ceil(number / MIB)}MB" if number % 2**30 else f"{int(number) >> 30}GB"
        return f"{asks}, not bytes. For that many bytes, write `{command} = {meant}`."
    if number <= _LIKE_GIGABYTES:
        likely = "GB"
    elif unit == KIB and number <= _LIKE_MEGABYTES:
        likely = "MB"
    else:
        return None
    return (
        f"{asks} only. Did you mean `{command} = {written}{likely}`? "
        f"If not, write `{written}{unit_name[0]}B`."
    )
