"""What the file system says about a job's paths, asked once a path. Nothing here writes.

Each `*_problem` method gives the end of a sentence, such as "does not exist", or None.
"""

import contextlib
import os
import shlex
import shutil
import stat
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, TypeVar

from kuntur.formats.submit import values
from kuntur.formats.transfer_lists import url_file_name, url_scheme

T = TypeVar("T")

_MISSING = "does not exist"
_REMEMBERED_PATHS = 4096


class Problem(NamedTuple):
    cause: str
    remedy: str


class FileChecks:
    """The checks of one submission, and how seriously `skip_filechecks` says to take them."""

    def __init__(self, *, is_blind: bool = False) -> None:
        """Blind ones touch no file, and find nothing wrong."""
        self.skipped = False
        """Say nothing about inputs and outputs."""
        self.strict = False
        """Refuse a job with a bad input or output, in place of warning."""
        self.only_warns = False
        """Refuse not even a bad executable."""
        remember = _blinded if is_blind else lru_cache(maxsize=_REMEMBERED_PATHS)
        self.folder_problem = remember(_folder_problem)
        self.output_folder_problem = remember(_output_folder_problem)
        self.input_problem = remember(_input_problem)
        self.executable_problem = remember(_executable_problem)
        self.size_kib = lru_cache(_REMEMBERED_PATHS)((lambda _: 0) if is_blind else _size_kib)


def _blinded(_: Callable[..., T | None]) -> Callable[..., T | None]:
    return lambda *_: None


def folder_remedy(folder: str, problem: str, command_name: str) -> str:
    if problem == _MISSING:
        return f"Create it with `mkdir -p {shlex.quote(folder)}`, or change `{command_name}`."
    return f"Change `{command_name}`, or make that a folder that you may use."


def _failure(error: OSError | ValueError) -> str:
    if isinstance(error, FileNotFoundError):
        return _MISSING
    return f"cannot be used ({error.strerror if isinstance(error, OSError) else error})"


def _folder_problem(path: str) -> str | None:
    try:
        if not stat.S_ISDIR(os.stat(path).st_mode):
            return "is a file"
    except (OSError, ValueError) as error:
        return _failure(error)
    return None if os.access(path, os.X_OK) else "is closed to you"


def _output_folder_problem(initial_folder: str, folder: str) -> str | None:
    path = values.absolute(initial_folder, folder)
    is_writable = path.startswith("/dev") or os.access(path, os.W_OK)
    return _folder_problem(path) or (None if is_writable else "is not writable")


def _input_problem(path: str) -> str | None:
    try:
        os.stat(path)
    except (OSError, ValueError) as error:
        return _failure(error)
    return None if os.access(path, os.R_OK) else "is not readable"


def _executable_problem(path: str, name: str) -> Problem | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError) as error:
        return Problem(f"the executable {name} {_failure(error)}", _where_to_look(name))
    if not stat.S_ISREG(status.st_mode):
        return Problem(f"the executable {name} is not a file", "Name the program itself.")
    if status.st_size == 0:
        return Problem(f"the executable {name} is empty", "Write or build the program first.")
    with contextlib.suppress(OSError), open(path, "rb") as program:
        first_line = program.readline(128)
        if first_line.startswith(b"#!") and first_line.endswith(b"\r\n"):
            return Problem(
                f"the script {name} has Windows line endings, so its #! line cannot work",
                f"Convert it with `sed -i 's/\\r$//' {shlex.quote(name)}`.",
            )
    return None


def _where_to_look(name: str) -> str:
    if url_scheme(name):
        return (
            "Put the URL in `transfer_input_files`, and write "
            f"`executable = {url_file_name(name)}` and `transfer_executable = false`."
        )
    if "/" not in name and (found := shutil.which(name)):
        return f"PATH is not searched: write `executable = {found}`."
    if " " in name:
        return "Name only the program here, without quotes, and put the rest in `arguments`."
    return (
        "Give its path from the folder that you submit in."
        " If it is only on the machine or in the image, add `transfer_executable = false`."
    )


def _size_kib(path: str) -> int:
    """The size of a file or a folder's contents, rounded up; 0 if there is none."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return 0
    size = _folder_size(path) if stat.S_ISDIR(status.st_mode) else status.st_size
    return -(-size // values.KIB)


def _folder_size(path: str) -> int:
    total = 0
    for folder, _, names in os.walk(path):
        for name in names:
            with contextlib.suppress(OSError):
                status = os.lstat(os.path.join(folder, name))
                total += status.st_size if stat.S_ISREG(status.st_mode) else 0
    return total
