"""The files of jobs whose submitters have no place on the server."""

from pathlib import Path

from kuntur.files.access import Access


class Spool:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def access(self, cluster: int) -> Access:
        raise NotImplementedError
