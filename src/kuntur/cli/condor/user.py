"""Who is running the command."""

from collections.abc import Iterable

from kuntur.client.pool import Pool
from kuntur.client.requests import caller_in
from kuntur.formats.own_account import own_name
from kuntur.model.ids import Target


class User:
    """A shared pool may know the user by a token, under another name than this machine's."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self.known = caller_in(pool)
        self.name = self.known.name if self.known else own_name()
        self.is_limited = self.known is not None and not self.known.is_administrator

    def foreign(self, targets: Iterable[Target]) -> dict[Target, str]:
        """Those of the queued jobs and clusters that the user may not change, with their owners."""
        if self.known is None or not self.is_limited:
            return {}
        owners = {}
        for target in targets:
            for ad in self._pool.query(str(target), attributes=["User"], limit=1):
                owners[target] = ad.string("User", "")
        return {target: user for target, user in owners.items() if user != self.known.user}

    def denial(self, owners: Iterable[str]) -> str:
        """To follow HTCondor's words, which do not say what was lacking."""
        return (
            f"Only the owner ({', '.join(dict.fromkeys(owners))}) may do that, or someone with "
            f"the right ADMINISTRATOR. You are {self.known.user if self.known else self.name}."
        )
