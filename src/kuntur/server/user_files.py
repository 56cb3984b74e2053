"""The server's way to each job's files."""

import asyncio
import errno
from collections.abc import Callable
from concurrent.futures import Executor
from typing import NoReturn, TypeVar, TypeVarTuple, cast

from kuntur.files.access import OWN, Access
from kuntur.files.broker import Broker
from kuntur.files.convoy import Convoy
from kuntur.files.lanes import Lanes
from kuntur.files.spool import Spool
from kuntur.formats.own_account import own_name
from kuntur.model.accounts import FileOwner

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

ANY_SPOOL: FileOwner = 0  # for work in the spool that is no one cluster's
_THREADS_EACH = 32


class UserFiles:
    """With no broker, the server reaches the files of its own user and of no other.

    In a personal pool every job is that user's, whatever the account was called at the time.
    """

    def __init__(self, broker: Broker | None, spool: Spool, *, is_shared: bool = False) -> None:
        self.spool = spool
        self._broker = broker
        self._lanes = Lanes(_THREADS_EACH)
        self._convoys: dict[Executor, Convoy] = {}
        self._own_name = own_name() if is_shared and broker is None else None

    def reaches(self, name: str) -> bool:
        return self._own_name in (None, name)

    def of(self, owner: FileOwner) -> Access:
        if isinstance(owner, int):
            return self.spool.mirror(owner)
        if self._broker is not None:
            return self._broker.access(owner)
        return OWN if self.reaches(owner) else cast(Access, _OutOfReach(owner))

    def threads(self, owner: FileOwner) -> Executor:
        """For work that may block on this owner's files. The spool is one disk, and has one set."""
        return self._lanes[None if isinstance(owner, int) else owner]

    def convoy(self, owner: FileOwner) -> Convoy:
        """For brief work, on the same threads."""
        threads = self.threads(owner)
        return self._convoys.get(threads) or self._convoys.setdefault(threads, Convoy(threads))

    async def run(
        self, owner: FileOwner, function: Callable[[*Arguments], T], *arguments: *Arguments
    ) -> T:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self.threads(owner), function, *arguments)


class _OutOfReach:
    """An `Access` that refuses everything."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, operation: str) -> Callable[..., NoReturn]:
        return self._refuse

    def _refuse(self, path: str = "", *_: object, **__: object) -> NoReturn:
        reason = (
            f"Permission denied: the server was not started as root, so cannot act as {self._name}"
        )
        raise OSError(errno.EACCES, reason, path)
