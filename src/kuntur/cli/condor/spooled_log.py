"""Keep an event log up to date for `condor_wait`, where the server can write only its own copy."""

import contextlib
import time
from collections.abc import Callable

from kuntur.cli.condor.launch import Failure
from kuntur.client.fetching import clusters_logging_to, fetch
from kuntur.client.transport import Transport, Unreachable
from kuntur.errors import KunturError
from kuntur.formats.config import knobs, load_config

_SHORTEST_PAUSE = 0.5
_PAUSE_PER_SECOND_OF_WORK = 5


class SpooledLog:
    """It costs nothing more once a log's clusters are known not to be spooled."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._asked: set[int] = set()
        self._spooled: set[int] = set()
        self._due = 0.0

    def refresh(self, clusters: Callable[[], set[int]], *, at_once: bool = False) -> None:
        """Outputs come with the events, unless they wait for `condor_transfer_data`."""
        if (began := time.monotonic()) < self._due and not at_once:
            return
        unfinished = clusters()
        with contextlib.suppress(Unreachable):  # as with any log, wait for the server's return
            self._look_up(unfinished - self._asked)
            if ids := list(map(str, unfinished & self._spooled)):
                fetched = fetch(Transport.find(), ids, again=False, outputs="departed")
                if gone := list(fetched.absent):
                    raise Failure(
                        f"the server no longer keeps the events of cluster {gone[0]}",
                        remedy="`condor_history` shows how its jobs ended.",
                    )
                if fetched.problems:
                    raise Failure(fetched.problems[0], remedy="Mend that, and wait again.")
        now = time.monotonic()
        self._due = now + max(_SHORTEST_PAUSE, (now - began) * _PAUSE_PER_SECOND_OF_WORK)

    def _look_up(self, clusters: set[int]) -> None:
        if not clusters:
            return
        try:
            transport, candidates = Transport.find(), clusters
            if transport.is_personal:  # which a log of HTCondor's must not start
                spool = load_config(transport.home.path)[knobs.SPOOL] / "files"
                candidates = {each for each in clusters if (spool / str(each)).exists()}
            self._spooled.update(clusters_logging_to(transport, self._path, candidates))
        except Unreachable:
            raise
        except KunturError:
            pass  # the log may be that of no pool of ours
        self._asked |= clusters
