"""What a machine's policy reads that keeps changing: the load, its owner's typing, the hour."""

import contextlib
import glob
import os
import time

from kuntur.host.daemon import boot_clock

_CONSOLES = ("/dev/console", "/dev/mouse", "/dev/tty[0-9]*")
_REMOTE_TERMINALS = ("/dev/pts/[0-9]*",)


def read_vitals() -> dict[str, int | float]:
    now = time.time()
    clock = time.localtime(now)
    console_idle = _idle_seconds(_CONSOLES, now)
    return {
        "TotalLoadAvg": round(os.getloadavg()[0], 2),
        "KeyboardIdle": min(console_idle, _idle_seconds(_REMOTE_TERMINALS, now)),
        "ConsoleIdle": console_idle,
        "ClockMin": clock.tm_hour * 60 + clock.tm_min,
        "ClockDay": (clock.tm_wday + 1) % 7,  # from Sunday
        "MyCurrentTime": int(now),
    }


def _idle_seconds(patterns: tuple[str, ...], now: float) -> int:
    """Typing sets a terminal's access time. With no terminal, nobody has typed since the boot."""
    idle = boot_clock()
    for pattern in patterns:
        for terminal in glob.iglob(pattern):
            with contextlib.suppress(OSError):
                idle = min(idle, now - os.stat(terminal).st_atime)
    return max(int(idle), 0)
