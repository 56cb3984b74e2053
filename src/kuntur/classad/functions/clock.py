"""The time of day, and making, splitting and formatting times."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

from kuntur.classad import times
from kuntur.classad.ad import ClassAd
from kuntur.classad.functions.conversions import to_integer
from kuntur.classad.functions.registry import builtin, undefined_or_error
from kuntur.classad.operators import subscript
from kuntur.classad.scope import Result, Scope
from kuntur.classad.values import ERROR, AbsTime, RelTime, truncate

_CALENDAR = ("Year", "Month", "Day", "Hours", "Minutes", "Seconds")
_DURATION = ("Days", "Hours", "Minutes", "Seconds")
_LONGEST_FORMAT = 1000
_STEPS_PER_CONVERSION = 30


def _now(scope: Scope) -> AbsTime:
    return times.local_time(scope.budget.now())


builtin("time")(lambda scope: scope.budget.now())
builtin("currentTime")(_now)
builtin("timeZoneOffset")(lambda scope: RelTime(float(_now(scope).offset)))
builtin("dayTime")(lambda scope: RelTime(float(sum(_now(scope)) % times.DAY)))


def _seconds(value: Result) -> float | None:
    if isinstance(value, (AbsTime, RelTime)):
        return value.seconds
    return value if type(value) is int or type(value) is float else None


@builtin("absTime")
def absolute_time(scope: Scope, value: Result | None = None, zone: Result | None = None) -> Result:
    if value is None:
        return _now(scope)
    offset = None if zone is None else _seconds(zone)
    if zone is not None and (offset is None or isinstance(zone, AbsTime)):
        return ERROR
    if isinstance(value, AbsTime):
        return value
    if isinstance(value, str):
        scope.budget.spend(_STEPS_PER_CONVERSION + len(value))
        return (zone is None and times.parse_abstime(value)) or ERROR
    if (seconds := _seconds(value)) is None:
        return undefined_or_error(value)
    if offset is None:
        return times.local_time(truncate(seconds))
    return AbsTime(truncate(seconds), truncate(offset))


@builtin("relTime")
def relative_time(scope: Scope, value: Result) -> Result:
    if isinstance(value, str):
        scope.budget.spend(_STEPS_PER_CONVERSION + len(value))
        length = times.parse_reltime(value)
        return length.seconds if length else ERROR
    seconds = _seconds(value)
    return undefined_or_error(value) if seconds is None else RelTime(float(seconds))


def _declare_field(
    name: str, of_moment: Callable[[time.struct_time], int] | None, of_length: int | None = None
) -> None:
    @builtin(name)
    def field(scope: Scope, value: Result) -> Result:
        if isinstance(value, AbsTime) and of_moment:
            try:
                return of_moment(time.localtime(value.seconds))
            except (OverflowError, OSError):
                return ERROR
        if isinstance(value, RelTime) and of_length is not None:
            size = times.split_duration(value.seconds)[of_length]
            return truncate(math.copysign(size, value.seconds))
        return ERROR


_declare_field("getYear", lambda local: local.tm_year)
_declare_field("getMonth", lambda local: local.tm_mon)
_declare_field("getDayOfYear", lambda local: local.tm_yday - 1)
_declare_field("getDayOfMonth", lambda local: local.tm_mday)
_declare_field("getDayOfWeek", lambda local: (local.tm_wday + 1) % 7)
_declare_field("getDays", None, 0)
_declare_field("getHours", lambda local: local.tm_hour, 1)
_declare_field("getMinutes", lambda local: local.tm_min, 2)
_declare_field("getSeconds", lambda local: local.tm_sec, 3)


@builtin("splitTime")
def split_time(scope: Scope, value: Result) -> Result:
    scope.budget.spend(_STEPS_PER_CONVERSION)
    fields: dict[str, float]
    if isinstance(value, RelTime):
        fields = dict(zip(_DURATION, times.split_duration(value.seconds), strict=True))
        if value.seconds < 0:
            fields[next((name for name in fields if fields[name]), "Seconds")] *= -1
        return Scope(ClassAd({"Type": "RelativeTime", **fields}), None, None, scope.budget)
    if (seconds := _seconds(value)) is None:
        return undefined_or_error(value)
    moment = value if isinstance(value, AbsTime) else times.local_time(truncate(seconds))
    fields = dict(zip(_CALENDAR, times.calendar_fields(sum(moment)), strict=True))
    ad = ClassAd({"Type": "AbsoluteTime", **fields, "Offset": moment.offset})
    return Scope(ad, None, None, scope.budget)


@builtin("formatTime")
def format_time(scope: Scope, value: Result | None = None, layout: Result = "%c") -> Result:
    if isinstance(value, RelTime) or not isinstance(layout, str) or len(layout) > _LONGEST_FORMAT:
        return ERROR
    if not isinstance(value, Scope):
        value = split_time(scope, _now(scope) if value is None else value)
    if not isinstance(value, Scope):
        return ERROR
    scope.budget.spend(_STEPS_PER_CONVERSION + len(layout))
    given = (subscript(value, name) for name in _CALENDAR)
    year, month, day, hour, minute, second = (
        field if type(field) is int else default
        for field, default in zip(given, (1900, 1, 1, 0, 0, 0), strict=True)
    )
    try:
        date = time.gmtime(times.epoch_seconds(year, month, day, 0, 0, 0))
        return time.strftime(layout, (year, month, day, hour, minute, second, *date[6:8], 0))
    except (ValueError, OverflowError, OSError):
        return ERROR


@builtin("interval")
def interval(scope: Scope, value: Result) -> Result:
    total = to_integer(scope, value)
    if not isinstance(total, int):
        return ERROR
    days, hours, minutes, seconds = map(int, times.split_duration(total))
    text = f"{days}+{hours:02}:{minutes:02}:{seconds:02}".lstrip("0+:") or "0"
    return "-" + text if total < 0 else text
