"""What is needed of another batch system. Every call blocks, and may raise `Trouble`."""

import contextlib
import os
import shlex
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from kuntur.protocol.codec import encode
from kuntur.protocol.pilots import Orders, Recipe

_COMMAND_SECONDS = 60
_TAIL_BYTES, _LONGEST_WORDS = 4000, 600


class Trouble(Exception):
    """In the other system's own words, where it has any."""


class Sighting(NamedTuple):
    id: str
    state: Literal["queued", "running", "stuck", "over"]  # stuck: it must be cancelled
    words: str = ""  # why it waits; or what became of it, as in "was cancelled"
    is_blameless: bool = False  # no job of ours can have ended it


class BatchSystem(ABC):
    """A pilot is known by a label, which is chosen before it is submitted and is never reused."""

    def __init__(self, recipe: Recipe, folder: Path) -> None:
        self._recipe, self._folder = recipe, folder

    @staticmethod
    @abstractmethod
    def objection(option: str) -> str | None:
        """Why it cannot be passed through."""

    @abstractmethod
    def submit(self, label: str, orders: Orders) -> str:
        """Returns its id."""

    @abstractmethod
    def look(self, ids: Mapping[str, str]) -> dict[str, Sighting]:
        """Both by label. An id is empty if it was lost. Those with no trace are left out."""

    @abstractmethod
    def cancel(self, job: str) -> None: ...

    def last_words(self, label: str) -> str:
        with contextlib.suppress(OSError), self._file(label, "out").open("rb") as output:
            output.seek(max(os.fstat(output.fileno()).st_size - _TAIL_BYTES, 0))
            lines = output.read().decode(errors="replace").strip().splitlines()
            return in_a_line("\n".join(lines[-3:]))
        return ""

    def forget(self, label: str) -> None:
        """Its output stays, as that of the recipe's latest."""
        with contextlib.suppress(OSError):
            self._file(label, "out").replace(self._folder / f"{self._recipe.name}.latest.out")
        for file in self._folder.glob(f"{label}.*"):
            with contextlib.suppress(OSError):
                file.unlink()

    def _file(self, label: str, kind: str) -> Path:
        return self._folder / f"{label}.{kind}"

    def _script(self, orders: Orders) -> str:
        """The orders hold the token, so they come on stdin. They are one line of JSON."""
        path = self._recipe.environment.get("PYTHONPATH")
        setting = f"export PYTHONPATH={shlex.quote(path)}\n" if path else ""
        command = f"exec {shlex.quote(self._recipe.python)} -P -m kuntur.worker.pilot 2>&1"
        return f"#!/bin/sh\n{setting}{command} <<'END'\n{encode(orders).decode()}\nEND\n"

    def _run(self, program: str, *arguments: str, text: str = "") -> str:
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.upper().startswith(("KUNTUR_", "_CONDOR_", "CONDOR_CONFIG"))
        }
        try:
            done = subprocess.run(
                [os.path.join(self._recipe.programs, program), *arguments],
                input=text,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                cwd=self._folder,
                env=inherited | self._recipe.environment,
                timeout=_COMMAND_SECONDS,
            )
        except (OSError, ValueError) as error:
            raise Trouble(f"cannot run {program}: {getattr(error, 'strerror', error)}") from None
        except subprocess.TimeoutExpired:
            raise Trouble(f"{program} gave no answer in {_COMMAND_SECONDS} s") from None
        if done.returncode:
            said = in_a_line(done.stderr or done.stdout)
            raise Trouble(said or f"{program} exited with {done.returncode}")
        return done.stdout


def in_a_line(text: str) -> str:
    return "; ".join(filter(None, map(str.strip, text.splitlines())))[:_LONGEST_WORDS]
