"""Signals, as jobs name them and as people read them."""

import signal


def signal_number(value: object) -> int | None:
    """Of 15, "15", "TERM" or "SIGTERM"."""
    text = str(value).strip().upper() if isinstance(value, int | str) else ""
    if text.isascii() and text.isdigit():
        return int(text) if len(text) < 3 and 0 < int(text) < signal.NSIG else None
    known = signal.Signals.__members__.get(f"SIG{text.removeprefix('SIG')}")
    return known.value if known else None


def signal_name(number: int) -> str | None:
    try:
        return signal.Signals(number).name
    except ValueError:
        return None


def described(number: int) -> str:
    """Such as `signal 9 (SIGKILL)`."""
    return f"signal {number} ({name})" if (name := signal_name(number)) else f"signal {number}"
