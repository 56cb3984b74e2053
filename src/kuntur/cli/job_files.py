"""Find the files that a finished job left on this machine."""

import os
import stat

from kuntur.classad import ClassAd
from kuntur.formats.transfer_lists import parse_remaps, split_file_list

_NAMES = ("Iwd", "Out", "Err", "TransferOutput", "TransferOutputRemaps")
ATTRIBUTES = (*_NAMES, *(f"MATCH_EXP_{name}" for name in _NAMES), "PreserveRelativePaths")

_TAIL_BYTES = 4096
_TAIL_LINES = 8
_LINE_LENGTH = 300


def folder(ad: ClassAd) -> str:
    return _text(ad, "Iwd")


def stream(ad: ClassAd, attribute: str) -> str | None:
    """The file that `Out` or `Err` names, or None if the stream was not kept."""
    name = _text(ad, attribute)
    return None if name in ("", os.devnull) else _landing(ad, name)


def outputs(ad: ClassAd) -> list[str]:
    """The results that the job's description names, and its stdout, as far as they exist."""
    names = split_file_list(_text(ad, "TransferOutput"))
    if not ad.boolean("PreserveRelativePaths", False):
        names = [os.path.basename(name) for name in names]
    paths = [_landing(ad, name) for name in [*names, *_remaps(ad)]] + [stream(ad, "Out") or ""]
    return list(dict.fromkeys(filter(os.path.exists, paths)))


def tail(path: str) -> list[str]:
    """The last few lines that hold something. Raises OSError."""
    if not stat.S_ISREG(os.stat(path).st_mode):  # a pipe or a terminal would block
        return []
    with open(path, "rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        text = file.read(_TAIL_BYTES).decode(errors="surrogateescape")
    # Of a line that a progress bar wrote over and over, only the end was ever to be seen.
    lines = (line.rstrip().rpartition("\r")[2] for line in text.split("\n"))
    return [_shortened(line) for line in lines if line][-_TAIL_LINES:]


def _shortened(line: str) -> str:
    half = _LINE_LENGTH // 2
    return line if len(line) <= _LINE_LENGTH else f"{line[:half]} ... {line[-half:]}"


def _text(ad: ClassAd, name: str) -> str:
    return ad.string(f"MATCH_EXP_{name}", None) or ad.string(name, "")


def _remaps(ad: ClassAd) -> dict[str, str]:
    return parse_remaps(_text(ad, "TransferOutputRemaps"))


def _landing(ad: ClassAd, name: str) -> str:
    return os.path.join(folder(ad), _remaps(ad).get(name, name))
