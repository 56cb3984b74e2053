"""Numbers, lists, sizes and durations as people read them."""

from collections.abc import Sequence


def count(number: int, noun: str = "job") -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def agree(number: int, one: str, many: str) -> str:
    return one if number == 1 else many


def series(items: Sequence[str]) -> str:
    """`a`, `a and b`, `a, b and c`."""
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def shortened(text: str, most: int = 80) -> str:
    """Users' text, at a length that suits a message."""
    return text if len(text) <= most else text[: most - 3] + "..."


def clock_parts(seconds: int) -> tuple[int, int, int, int]:
    """The days, hours, minutes and seconds in a length of time."""
    minutes, second = divmod(seconds, 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    return days, hour, minute, second


def duration(seconds: float) -> str:
    days, hour, minute, second = clock_parts(max(int(seconds), 0))
    if days:
        return f"{days}d{hour:02}h"
    if hour:
        return f"{hour}h{minute:02}m"
    return f"{minute}m{second:02}s" if minute else f"{second}s"


def fine_duration(seconds: float) -> str:
    """With tenths, where they matter."""
    return f"{max(seconds, 0):.1f}s" if seconds < 10 else duration(seconds)


def byte_size(size: float) -> str:
    for unit, factor in (("TiB", 2**40), ("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if size >= factor:
            return f"{size / factor:.1f}".removesuffix(".0") + f" {unit}"
    return count(int(size), "byte")
