"""Which attributes of a job its owner may not set."""

from kuntur.classad import ClassAd

OWNED_ATTRIBUTES = ("Owner", "User", "ClusterId", "GlobalJobId", "TotalSubmitProcs", "IsSpooled")
"""Only the server sets these, whatever a submit or an edit says."""


class Protection:
    def configure(self, **lists: object) -> None:
        self._lists = lists

    def check_submitted(self, ad: ClassAd, *, is_administrator: bool) -> None:
        """Raises a PoolError if a new cluster's or job's own ad sets what the caller may not."""
