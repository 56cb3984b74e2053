"""Whose rights a process or a file operation has."""

from msgspec import Struct


class Account(Struct, frozen=True):
    """A Unix account on one machine. It need not be in the machine's list of users."""

    name: str
    uid: int
    gid: int
    groups: tuple[int, ...] = ()
    home: str = ""
    is_owner: bool = True  # False for an account that a job only borrows
    is_listed: bool = True  # False for a guest, whom the machine's list of users lacks


NOBODY = Account("nobody", 65534, 65534, is_owner=False)

FileOwner = str | int
"""Whose are a job's files on the server: an account's name, or the cluster that spooled them."""
