"""Write the match log: one line for each offer and each answer, and one write for each commit."""

import contextlib
import functools
import logging
import os
import shutil
import time
from collections import deque
from pathlib import Path

from kuntur.host.logs import spelled_out
from kuntur.scheduler.attempts.match_log import Entry


class MatchLog:
    def __init__(self, path: Path) -> None:
        self.max_bytes = 0  # 0: it never rotates
        self._path = path
        self._file: int | None = None
        self._is_failing = False

    def write(self, entries: deque[Entry]) -> None:
        """Takes them out. What cannot be written is lost, and holds up nothing."""
        if not entries:
            return
        data = "".join(map(_line, entries)).encode()
        entries.clear()
        try:
            os.write(self._open(), data)
        except OSError as error:
            if not self._is_failing:
                logging.warning("cannot write the match log %s: %s", self._path, error.strerror)
            self._is_failing = True
        else:
            self._is_failing = False

    def reopen(self) -> None:
        """For when another program has moved it away."""
        if self._file is not None:
            file, self._file = self._file, None
            with contextlib.suppress(OSError):
                os.close(file)

    def _open(self) -> int:
        if self._file is None:
            self._file = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
        if 0 < self.max_bytes <= os.fstat(self._file).st_size:
            older = f"{self._path}.1"
            if os.access(self._path.parent, os.W_OK):
                self.reopen()
                os.replace(self._path, older)
                return self._open()
            try:  # a server that has left root owns its files, but not their folder
                shutil.copyfile(self._path, older)
            finally:
                os.ftruncate(self._file, 0)
        return self._file


def _line(entry: Entry) -> str:
    text = spelled_out(entry.text())
    return f"{_second(int(entry.when))},{int(entry.when % 1 * 1000):03d} INFO {text}\n"


@functools.lru_cache(1)
def _second(date: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(date))
