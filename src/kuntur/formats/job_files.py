"""Where a job leaves its files, by its ad."""

import os

from kuntur.classad import ClassAd
from kuntur.formats import node_files
from kuntur.formats.transfer_lists import parse_remaps, split_file_list

_NAMES = ("Iwd", "Out", "Err", "TransferOutput", "TransferOutputRemaps")
ATTRIBUTES = (
    *_NAMES,
    *node_files.ATTRIBUTES,
    *(f"MATCH_EXP_{name}" for name in _NAMES),
    *("PreserveRelativePaths", "TransferOutFinished", "StreamOut", "StreamErr", "IsSpooled"),
)


def folder(ad: ClassAd) -> str:
    return _text(ad, "Iwd")


def stream(ad: ClassAd, attribute: str) -> str | None:
    """The file that `Out` or `Err` names, or None if the stream was not kept."""
    name = _text(ad, attribute)
    if name in ("", os.devnull):
        return None
    is_streamed = ad.boolean(f"Stream{attribute}", False)
    return os.path.join(folder(ad), name) if is_streamed else _landing(ad, name)


def outputs(ad: ClassAd) -> list[str]:
    """The results that the job's description names, and its stdout, as far as they exist."""
    names = split_file_list(_text(ad, "TransferOutput"))
    if not ad.boolean("PreserveRelativePaths", False):
        names = [os.path.basename(name) for name in names]
    paths = [_landing(ad, name) for name in [*names, *_remaps(ad)]] + [stream(ad, "Out") or ""]
    return list(dict.fromkeys(filter(os.path.exists, paths)))


def _text(ad: ClassAd, name: str) -> str:
    return ad.string(f"MATCH_EXP_{name}", None) or ad.string(name, "")


def _remaps(ad: ClassAd) -> dict[str, str]:
    """They apply only to files that were transferred."""
    return parse_remaps(_text(ad, "TransferOutputRemaps")) if "TransferOutFinished" in ad else {}


def _landing(ad: ClassAd, name: str) -> str:
    return os.path.join(folder(ad), _remaps(ad).get(name, name))
