"""Run a plugin on a job's files, by HTCondor's interface."""

import contextlib
import os
import re
from collections.abc import Sequence

from kuntur.classad import ClassAd, Expr, Value, parse_ads, unparse
from kuntur.errors import KunturError
from kuntur.files.access import Access
from kuntur.files.receiving import write_all
from kuntur.formats.transfer_lists import shown, url_method
from kuntur.model.transfers import TransferFailure
from kuntur.protocol.errands import CANNOT_RUN, NO_RESULT, Run
from kuntur.worker.transfers.errand import Errand
from kuntur.worker.transfers.plugins import Plugin

_ROOM_FOR_RESULTS = b" " * 2**14  # so that a plugin can report a full disk
_MOST_RESULT_BYTES = 2**26
_LONGEST_MESSAGE = 500
_OLD_ERROR = re.compile(r'^TransferError\s*=\s*"(.*)"\s*$', re.MULTILINE | re.IGNORECASE)


class UrlFailed(Exception):
    def __init__(
        self, url: str, subcode: int, message: str, *, may_work_elsewhere: bool = False
    ) -> None:
        super().__init__(message)
        self.url, self.subcode, self.may_work_elsewhere = url, subcode, may_work_elsewhere


class PluginRun:
    """One plugin, for downloads or for uploads."""

    def __init__(
        self, plugin: Plugin, sandbox: str, access: Access, errand: Errand, *, upload: bool
    ) -> None:
        self._plugin, self._sandbox, self._access, self._errand = plugin, sandbox, access, errand
        self._upload = upload

    def transfer(self, files: Sequence[tuple[str, str]], data: dict[str, Value | Expr]) -> None:
        """Each file is a URL and a path. `data` has the job's PluginData attributes.

        Raises UrlFailed, or an OSError about the sandbox.
        """
        if self._plugin.protocol > 1:
            self._transfer_all(files, data)
            return
        for url, path in files:
            said, fault = self._run([path, url] if self._upload else [url, path])
            if fault is not None:
                told = _OLD_ERROR.search(said)
                raise self._failed(url, fault.errno, fault.message, told[1] if told else said)

    def _transfer_all(
        self, files: Sequence[tuple[str, str]], data: dict[str, Value | Expr]
    ) -> None:
        stem = f"{self._sandbox}/.{os.path.basename(self._plugin.path)}-{os.urandom(4).hex()}"
        orders, results = f"{stem}.in", f"{stem}.out"
        try:
            write_file(self._access, orders, os.fsencode(self._orders(files, data)))
            write_file(self._access, results, _ROOM_FOR_RESULTS)
            said, fault = self._run(
                ["-infile", orders, "-outfile", results] + ["-upload"] * self._upload
            )
            ads = self._read_results(results)
        finally:
            for path in (orders, results):
                with contextlib.suppress(OSError):
                    self._access.unlink(path)
        first_url = files[0][0]
        subcode, how = (fault.errno, fault.message) if fault else (0, "failed")
        if bad := next((ad for ad in ads if ad.get("TransferSuccess") is not True), None):
            url = next((url for url, _ in files if url == bad.get("TransferURL")), first_url)
            told = bad.get("TransferError")
            raise self._failed(url, subcode, how, told if isinstance(told, str) else said)
        if fault is not None:
            raise self._failed(first_url, subcode, how, said)
        if len(ads) < len(files):
            done = {str(ad.get("TransferURL")) for ad in ads}
            url = next((url for url, _ in files if url not in done), first_url)
            raise self._failed(url, NO_RESULT, "reported no result for it", said)

    def _orders(self, files: Sequence[tuple[str, str]], data: dict[str, Value | Expr]) -> str:
        methods = sorted({url_method(url) for url, _ in files})
        extras: list[dict[str, Value | Expr]] = []
        for method in ("", *methods):
            name = f"{method}_PluginData".removeprefix("_")
            if (value := data.get(name.lower())) is not None:
                is_named = method and self._plugin.protocol > 2
                extras.append({name: value} | ({"Protocol": method} if is_named else {}))
        ads = [ClassAd({"Url": url, "LocalFileName": path}) for url, path in files]
        if self._plugin.protocol > 2:
            ads[:0] = map(ClassAd, extras)
        else:
            for ad in ads:
                ad.update(item for extra in extras for item in extra.items())
        return "".join(f"{unparse(ad)}\n" for ad in ads)

    def _run(self, arguments: list[str]) -> tuple[str, TransferFailure | None]:
        said, fault = b"", None
        for item in self._errand.ask(Run([self._plugin.path, *arguments])):
            said = item if isinstance(item, bytes) else said
            fault = item if isinstance(item, TransferFailure) else fault
        return said.decode(errors="replace"), fault

    def _read_results(self, path: str) -> list[ClassAd]:
        """As many as make sense."""
        ads: list[ClassAd] = []
        with contextlib.suppress(OSError, KunturError):
            with open(self._access.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                text = os.fsdecode(file.read(_MOST_RESULT_BYTES) or b"")
            ads.extend(parse_ads(text.strip()))
        return ads

    def _failed(self, url: str, subcode: int, how: str, said: str) -> UrlFailed:
        said = shown(" ".join(said.replace(url, shown(url))[-(2**13) :].split()))
        message = f"the plugin {os.path.basename(self._plugin.path)} {how}"
        return UrlFailed(
            url,
            subcode,
            message + f": {said[-_LONGEST_MESSAGE:]}" * bool(said),
            may_work_elsewhere=subcode == CANNOT_RUN and not self._plugin.is_the_jobs,
        )


def write_file(access: Access, path: str, data: bytes) -> None:
    descriptor = access.create(path, 0o600)
    try:
        write_all(descriptor, data)
    finally:
        os.close(descriptor)
