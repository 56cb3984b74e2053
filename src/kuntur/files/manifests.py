"""Name the outputs that are staged but not yet committed, for a killed server's successor.

Many uploads share a manifest, since a file for each would cost more than a small output does.
"""

import contextlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path

from kuntur.model.transfers import Rename
from kuntur.protocol.codec import Decoder, MalformedMessage, encode

_decode_rename = Decoder[Rename](Rename)


class Manifest:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.uploads: set[object] = set()  # that still need it
        self._lock = threading.Lock()
        self._descriptor: int | None = None

    def add(self, rename: Rename) -> None:
        """From any thread, before the file is made."""
        with contextlib.suppress(OSError):
            if self._descriptor is None:
                with self._lock:
                    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
                    self._descriptor = self._descriptor or os.open(self.path, flags, 0o600)
            # With two line ends, a line that a full disk tore cannot spoil the next.
            os.write(self._descriptor, b"\n%b\n" % encode(rename))

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)


class Manifests:
    """For the event loop."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._current: Manifest | None = None
        self._earlier: list[Manifest] = []

    def current(self) -> Manifest:
        self._current = self._current or Manifest(self._folder / os.urandom(8).hex())
        return self._current

    def tick(self) -> None:
        """Begin a new one, and delete those that no upload needs."""
        if self._current is not None:
            self._earlier.append(self._current)
            self._current = None
        for manifest in [each for each in self._earlier if not each.uploads]:
            self._earlier.remove(manifest)
            with contextlib.suppress(OSError):
                manifest.close()
                manifest.path.unlink()


def listed_in(manifest: Path) -> Iterator[Rename]:
    for line in manifest.read_bytes().splitlines():
        with contextlib.suppress(MalformedMessage):  # torn, so its file was never made
            if line:
                yield _decode_rename(line)
