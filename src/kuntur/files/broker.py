"""Root's one task with users' files: to start a helper process for each user."""

from kuntur.files.access import Access
from kuntur.model.accounts import Account


class Broker:
    """Make one while still root. It ends with this process."""

    def access(self, account: Account | str) -> Access:
        """For an account, or the one of that name. Never blocks or fails itself."""
        raise NotImplementedError
