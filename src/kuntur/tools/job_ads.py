"""`condor_q -jobads FILE -af EXPR...` inside a job, by which scripts read `_CONDOR_JOB_AD`."""

from __future__ import annotations

import os
import re
import sys

from .chirp_client import Connection
from .namesakes import hand_over

_CONSTANT = rb'(?im)^%b = (?:(-?\d+|true|false)|"([^"\\]*)")$'


def main(arguments: list[str]) -> int:
    words = list(arguments)
    place = words.index("-jobads") if "-jobads" in words else len(words)
    files = words[place + 1 : place + 2]
    del words[place : place + 2]
    is_plain = words[:1] in (["-af"], ["-autoformat"]) and all(w[:1] != "-" for w in words[1:])
    if not (files and is_plain and words[1:]):
        return hand_over(arguments, "-jobads FILE -af EXPR...")
    try:
        with open(files[0], "rb") as file:
            ads = [ad for ad in re.split(rb"\n\s*\n", file.read()) if ad.strip()]
        for ad in ads:
            sys.stdout.buffer.write(b" ".join(_value(ad, source) for source in words[1:]) + b"\n")
    except OSError as error:
        why = getattr(error, "why", "") or f"{error.filename or 'Chirp'}: {error.strerror}"
        print(f"condor_q: {why}", file=sys.stderr)
        return 1
    return 0


def _value(ad: bytes, source: str) -> bytes:
    """All but a constant takes the ClassAd language, which the worker has."""
    found = re.search(_CONSTANT % re.escape(os.fsencode(source)), ad)
    if found:
        return found.group(1) or found.group(2)
    return Connection().ask_for_data("kuntur_evaluate", source, len(ad), data=ad)
