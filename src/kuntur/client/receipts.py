"""Remember where spooled jobs declared their outputs, to check a server's word for it.

A cluster's receipt is a file of digests, one for each distinct declaration among its jobs.
"""

import contextlib
import hashlib
import time
from pathlib import Path

import platformdirs

from kuntur.protocol.codec import encode
from kuntur.protocol.spooling import Declared

_DIGEST_BYTES = 16
_LIFETIME_SECONDS = 365 * 24 * 3600


def digest(declared: Declared) -> bytes:
    return hashlib.blake2b(encode(declared), digest_size=_DIGEST_BYTES).digest()


def folder() -> Path:
    return platformdirs.user_state_path("kuntur") / "receipts"


class Receipts:
    """Those of one pool, by whatever names it for good."""

    def __init__(self, pool: str) -> None:
        name = hashlib.blake2b(pool.encode(errors="surrogateescape"), digest_size=8).hexdigest()
        self._folder = folder() / name

    def write(self, cluster: int, digests: set[bytes]) -> None:
        """Raises OSError."""
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        (self._folder / str(cluster)).write_bytes(b"".join(digests))

    def read(self, cluster: int) -> set[bytes]:
        try:
            data = (self._folder / str(cluster)).read_bytes()
        except OSError:
            return set()
        return {data[at : at + _DIGEST_BYTES] for at in range(0, len(data), _DIGEST_BYTES)}

    def prune(self) -> None:
        """Once a day at most, as there may be many."""
        mark, now = self._folder / "pruned", time.time()
        with contextlib.suppress(OSError):
            if not mark.exists() or mark.stat().st_mtime < now - 24 * 3600:
                mark.touch()
                for receipt in self._folder.iterdir():
                    if receipt.stat().st_mtime < now - _LIFETIME_SECONDS:
                        receipt.unlink()
