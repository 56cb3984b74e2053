"""The text forms of absolute and relative times."""

import math
import re
import time

from kuntur.classad.values import AbsTime, RelTime, truncate

DAY = 86_400
_LONGEST_TEXT = 200
_GREGORIAN_CYCLE = 146_097 * DAY  # The calendar repeats every 400 years.

_ZONE = r"(?:[zZ]\s*|([+-])(\d\d):?(\d\d))\Z"
# Fields have a fixed width, and end early at anything but a digit.
_YEAR = r"(?=(\d{1,4}))...."
_FIELD = r"(?=(\d\d?))..?"
_MISSING_FIELDS = (1, 0, 0, 0, 0)  # From the month on. Day 0 is the last of the month before.
# Written backwards, because a colon means minutes or hours by its place from the end.
_REVERSED_DURATION = (
    r"(?:(?:s|(?=\d)) ?(\d*(?:\.\d*)?))? ?"
    r"(?:[m:] ?(\d*))? ?(?:[h:] ?(\d*))? ?(?:[d+] ?(\d*))? ?(-)?"
)


def calendar_fields(seconds: int) -> tuple[int, int, int, int, int, int]:
    """The year, month, day, hour, minute and second in UTC, however far off."""
    cycles, rest = divmod(seconds, _GREGORIAN_CYCLE)
    year, month, day, hour, minute, second = time.gmtime(rest)[:6]
    return year + 400 * cycles, month, day, hour, minute, second


def epoch_seconds(year: int, month: int, day: int, hour: int, minute: int, second: int) -> int:
    """The reverse of `calendar_fields`. A field out of range carries into the next."""
    from datetime import date

    cycles, months = divmod((year - 1970) * 12 + month - 1, 400 * 12)
    days = (date(1970 + months // 12, months % 12 + 1, 1) - date(1970, 1, 1)).days + day - 1
    return cycles * _GREGORIAN_CYCLE + days * DAY + hour * 3600 + minute * 60 + second


def local_time(seconds: int) -> AbsTime:
    """A moment, in this machine's time zone."""
    try:
        return AbsTime(seconds, time.localtime(seconds).tm_gmtoff)
    except (OverflowError, OSError):
        return AbsTime(seconds, -time.timezone)


def format_abstime(moment: AbsTime) -> str:
    year, month, day, hour, minute, second = calendar_fields(moment.seconds + moment.offset)
    zone_hours, zone_minutes = divmod(abs(moment.offset) // 60, 60)
    zone = f"{'+' if moment.offset > 0 else '-'}{zone_hours:02}:{zone_minutes:02}"
    return f"{year}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}{zone}"


def parse_abstime(text: str) -> AbsTime | None:
    if len(text) > _LONGEST_TEXT:
        return None
    zone = re.search(_ZONE, text, re.ASCII)
    date = text[: zone.start()] if zone else text
    year = re.search(_YEAR, date, re.ASCII | re.DOTALL)
    if not year:
        return None
    fields = list(map(int, re.findall(_FIELD, date[year.end() :], re.ASCII | re.DOTALL)))
    if len(fields) > len(_MISSING_FIELDS):
        return None
    wall = epoch_seconds(int(year[1]), *fields, *_MISSING_FIELDS[len(fields) :])
    if not zone:
        offset = local_time(wall + time.timezone).offset
    elif sign := zone[1]:
        offset = int(sign + zone[2]) * 3600 + int(sign + zone[3]) * 60
    else:
        offset = 0
    return AbsTime(wall - offset, offset)


def split_duration(seconds: float) -> tuple[int, int, int, float]:
    """The days, hours, minutes and seconds in a length of time, without its sign."""
    fraction, whole = math.modf(abs(seconds))
    days, rest = divmod(abs(truncate(whole)), DAY)
    return days, rest // 3600, rest // 60 % 60, rest % 60 + fraction


def format_reltime(length: RelTime) -> str:
    days, hours, minutes, seconds = split_duration(length.seconds)
    text = f"{seconds:02g}"
    if days:
        text = f"{days}+{hours:02}:{minutes:02}:{text}"
    elif hours:
        text = f"{hours:02}:{minutes:02}:{text}"
    elif minutes:
        text = f"{minutes:02}:{text}"
    return "-" + text if length.seconds < 0 else text


def parse_reltime(text: str) -> RelTime | None:
    if len(text) > _LONGEST_TEXT:
        return None
    backwards = " ".join(text.split())[::-1]
    match = re.fullmatch(_REVERSED_DURATION, backwards, re.ASCII | re.IGNORECASE)
    if not match:
        return None
    *fields, minus = match.groups("")
    seconds, minutes, hours, days = (float("0" + field[::-1]) for field in fields)
    total = days * DAY + hours * 3600 + minutes * 60 + seconds
    return RelTime(-total if minus else total)
