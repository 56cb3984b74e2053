"""Make a job's sandbox. The worker does so to fetch inputs, and else the starter."""

import os

from kuntur.model.accounts import Account


def make_sandbox(path: str, account: Account | None) -> None:
    """It may exist already. With no account, it is for this process's own user."""
    os.makedirs(path, 0o700, exist_ok=True)
    if account is not None:
        os.chown(path, account.uid, account.gid, follow_symlinks=False)
