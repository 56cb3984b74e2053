"""The URL schemes that this machine can transfer."""

import functools
import os
from typing import NamedTuple

from kuntur.classad import ClassAd, Expr, Value, parse_ads
from kuntur.errors import ConfigError, KunturError
from kuntur.formats.config import Config, knobs
from kuntur.worker.programs import output_of

BUILT_IN = ("http", "https", "file")

_QUERY_SECONDS = 10


class Plugin(NamedTuple):
    """`protocol` is HTCondor's number: with 1 it is run for each file, and else once for all."""

    path: str
    protocol: int = 2
    is_the_jobs: bool = False


def transfer_attributes(config: Config) -> dict[str, Value | Expr]:
    """For the slots' ads. Raises a ConfigError for a plugin that cannot work."""
    if not config[knobs.ENABLE_URL_TRANSFERS]:
        return {"HasFileTransferPluginMethods": "", "HasJobTransferPlugins": False}
    attributes: dict[str, Value | Expr] = {}
    for path in config[knobs.FILETRANSFER_PLUGINS]:
        ad = _description(path)
        attributes |= {name: ad[name] for name in _listed(ad, "StartdAttrs") if name in ad}
    methods = dict.fromkeys([*BUILT_IN, *machine_plugins(config)])
    return attributes | {
        "HasFileTransferPluginMethods": ",".join(methods),
        "HasJobTransferPlugins": not config[knobs.STARTER_DISABLE_USER_SUPPLIED_TRANSFER_PLUGINS],
    }


def machine_plugins(config: Config) -> dict[str, Plugin]:
    """By scheme. Raises a ConfigError."""
    plugins = {}
    for path in config[knobs.FILETRANSFER_PLUGINS]:
        ad, protocol = _description(path), 1
        if ad.get("MultipleFileSupport") is True:
            protocol = 4 if ad.get("ProtocolVersion") == 4 else 2
        for method in _listed(ad, "SupportedMethods"):
            plugins[method.lower()] = Plugin(path, protocol)
    return plugins


def _description(path: str) -> ClassAd:
    try:
        if not path.startswith("/"):
            raise KunturError("is not an absolute path")
        try:
            status = os.stat(path)
        except OSError as error:
            raise KunturError(f"cannot be run: {error.strerror}") from None
        return _query(path, status.st_ino, status.st_ctime_ns)
    except KunturError as error:
        raise ConfigError(
            f"the plugin {path} in FILETRANSFER_PLUGINS {error.cause}",
            remedy=f"See that `{path} -classad` prints its SupportedMethods, or take it out.",
        ) from None


@functools.lru_cache(maxsize=64)
def _query(path: str, *version: int) -> ClassAd:
    text = output_of([path, "-classad"], _QUERY_SECONDS)
    try:
        ad = next(parse_ads(text), ClassAd())
    except KunturError as error:
        raise KunturError(f"printed no ClassAd: {error.cause}") from None
    if not _listed(ad, "SupportedMethods"):
        raise KunturError("names no SupportedMethods")
    return ad


def _listed(ad: ClassAd, name: str) -> list[str]:
    value = ad.get(name)
    return value.replace(",", " ").split() if isinstance(value, str) else []
