"""The server's way to each job's files."""

from kuntur.files.access import OWN, Access
from kuntur.files.broker import Broker
from kuntur.files.spool import Spool
from kuntur.model.accounts import FileOwner


class UserFiles:
    """With no broker, the server reaches the files of its own user and of no other."""

    def __init__(self, broker: Broker | None, spool: Spool) -> None:
        self.spool = spool
        self._broker = broker

    @property
    def reaches_all_accounts(self) -> bool:
        return self._broker is not None

    def of(self, owner: FileOwner) -> Access:
        if isinstance(owner, int):
            return self.spool.access(owner)
        return OWN if self._broker is None else self._broker.access(owner)
