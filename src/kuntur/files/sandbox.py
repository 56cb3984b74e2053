"""The worker's side of file transfer: fill a sandbox, and choose what to send back from it."""

import os
import time

from kuntur.files.receiving import create_file
from kuntur.files.stream import File
from kuntur.formats.transfer_plan import sandbox_name
from kuntur.model.transfers import Catalog, OutputRules, Source


class Sandbox:
    """A `Destination` that notes the inputs as they arrive."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.catalog: Catalog = {}
        self._restoring = False

    def path_of(self, name: str) -> str:
        return f"{self.path}/{name}"

    def create(self, entry: File) -> int:
        return create_file(self.path_of(entry.name), entry.mode)

    def keep(self, descriptor: int, entry: File) -> None:
        if self._restoring:
            self.catalog.pop(entry.name, None)  # the job made it, so it counts as an output
        elif "/" not in entry.name:
            # File times are coarse, and a quick job could change a file within the same tick.
            earlier = time.time() - 2
            os.utime(descriptor, (earlier, earlier))
            status = os.fstat(descriptor)
            self.catalog[entry.name] = status.st_size, status.st_mtime_ns

    def begin_checkpoint(self) -> None:
        self._restoring = True


def collect(
    sandbox: str, listed: list[str] | None, rules: OutputRules, catalog: Catalog
) -> list[Source]:
    """stdout and stderr come first, so that no limit or failure keeps them from the user."""
    streams = [Source(f"{sandbox}/{name}", name) for name in rules.streams]
    sources = [stream for stream in streams if os.path.isfile(stream.path)]
    if listed is None:
        return sources + _new_or_changed(sandbox, rules, catalog)
    return sources + [
        Source(os.path.join(sandbox, path), sandbox_name(path, rules.preserve_paths))
        for path in dict.fromkeys(listed)
    ]


def _new_or_changed(sandbox: str, rules: OutputRules, catalog: Catalog) -> list[Source]:
    try:
        names = sorted(os.listdir(sandbox))
    except OSError:
        return [Source(sandbox, "")]  # reading it again gives the failure to report
    sources = []
    for name in names:
        path = f"{sandbox}/{name}"
        if name not in rules.never and os.path.isfile(path):
            status = os.stat(path)
            if catalog.get(name) != (status.st_size, status.st_mtime_ns):
                sources.append(Source(path, name))
    return sources
