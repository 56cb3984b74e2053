"""Give each guest a uid of its own, in agreement with any other worker on this machine.

A uid is given for good. Nobody can know all that a job left under it, in /tmp, in the kernel or on
a shared disk, so it is never safe for another user. The record is a symbolic link, named after the
uid, that points to a digest of the user: making one is atomic, and needs no lock.
"""

import grp
import hashlib
import os
import pwd
from collections.abc import Callable, Container
from pathlib import Path

from kuntur.errors import KunturError
from kuntur.files.syncing import sync
from kuntur.machine.identities import Visitor
from kuntur.model.accounts import Account
from kuntur.worker.execute import OPEN_PLACE, make_open_place

REGISTER = OPEN_PLACE / "guests"


def guest_account(
    visitor: Visitor, uids: range, barred: Container[int], register: Path = REGISTER
) -> Account:
    """May block, as it asks the machine's list of users. Raises a KunturError."""
    digest = hashlib.sha256(ascii(tuple(visitor)).encode()).hexdigest()
    try:
        if register == REGISTER:
            make_open_place()
        register.mkdir(0o700, exist_ok=True)
        # From a place that depends on the user, who so has the same uid on most machines.
        for step in range(len(uids)):
            uid = uids[(int(digest, 16) + step) % len(uids)]
            if uid not in barred and _take(register / str(uid), digest) and not _is_listed(uid):
                return Account(f"guest{uid}", uid, uid, is_owner=False, is_listed=False)
    except OSError as error:
        raise KunturError(
            f"cannot write to {register}: {error.strerror}",
            remedy="The worker needs that folder to be writable.",
        ) from None
    raise KunturError(
        f"all {len(uids)} from {uids.start} on are taken", remedy="Raise NUM_GUEST_UIDS."
    )


def _take(record: Path, digest: str) -> bool:
    try:
        os.symlink(digest, record)
    except FileExistsError:
        return os.readlink(record) == digest
    sync(record.parent)  # the job's files may outlive a power cut
    return True


def _is_listed(number: int) -> bool:
    return _knows(pwd.getpwuid, number) or _knows(grp.getgrgid, number)


def _knows(look_up: Callable[[int], object], number: int) -> bool:
    try:
        look_up(number)
    except KeyError:
        return False
    return True
