"""The worker's way to the files of the accounts that its jobs run as."""

from concurrent.futures import Executor

from kuntur.files.access import OWN, Access
from kuntur.files.broker import Broker
from kuntur.files.lanes import Lanes
from kuntur.model.accounts import Account

_THREADS_EACH = 32


class JobFiles:
    def __init__(self) -> None:
        self._broker: Broker | None = None
        self._lanes = Lanes(_THREADS_EACH)

    def of(self, account: Account | None) -> Access:
        """To be called on the event loop, which waits for a broker's `exec` but not its start."""
        if account is None:
            return OWN
        if self._broker is None or not self._broker.is_alive():
            self._broker = Broker()
        return self._broker.access(account)

    def threads(self, account: Account | None) -> Executor:
        """For work that may block on this account's files."""
        return self._lanes[account and account.uid]
