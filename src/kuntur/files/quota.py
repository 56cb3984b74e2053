"""What each user has in the spool, and may have."""

import errno
import threading
from dataclasses import dataclass

from kuntur.formats.words import byte_size


@dataclass(slots=True)
class Usage:
    size: int = 0
    entries: int = 0


class Quota:
    def __init__(self) -> None:
        self.limit = Usage(2**62, 2**62)
        self._used: dict[str, Usage] = {}
        self._lock = threading.Lock()

    def check(self, user: str, size: int, entries: int) -> None:
        """Raises EDQUOT if that much more is too much."""
        used = self._used.get(user, Usage())
        if size > 0 and used.size + size > self.limit.size:
            most = f"{byte_size(self.limit.size)} (MAX_SPOOL_MB_PER_USER)"
        elif entries > 0 and used.entries + entries > self.limit.entries:
            most = f"{self.limit.entries:,} files and folders (MAX_SPOOL_FILES_PER_USER)"
        else:
            return
        raise OSError(errno.EDQUOT, f"the spool of {user} would pass its limit of {most}")

    def room(self, user: str) -> int:
        return max(self.limit.size - self._used.get(user, Usage()).size, 0)

    def charge(self, user: str, part: Usage, size: int, entries: int, *, check: bool) -> None:
        """Add to the user's account and to `part`, which `refund` takes off it again."""
        with self._lock:
            if check:
                self.check(user, size, entries)
            for usage in (self._used.setdefault(user, Usage()), part):
                usage.size += size
                usage.entries += entries

    def refund(self, user: str, part: Usage) -> None:
        self.charge(user, part, -part.size, -part.entries, check=False)
