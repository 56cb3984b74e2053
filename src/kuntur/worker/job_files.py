"""The worker's way to the files of the accounts that its jobs run as."""

from kuntur.files.access import OWN, Access
from kuntur.files.broker import Broker
from kuntur.model.accounts import Account


class JobFiles:
    def __init__(self) -> None:
        self._broker: Broker | None = None

    def of(self, account: Account | None) -> Access:
        """To be called on the event loop."""
        if account is None:
            return OWN
        self._broker = self._broker or Broker()
        return self._broker.access(account)
