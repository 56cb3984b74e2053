"""Refuse a DAG whose runner could not work in this pool, which would otherwise end as a hold."""

import os
import pwd
import sys

from kuntur.client.pool import Pool
from kuntur.errors import SubmitError
from kuntur.formats.config import knobs, load_config
from kuntur.model.accounts import NOBODY

_NOTHING = "Nothing was submitted."
_OWN_POOL = "KUNTUR_HOME=$HOME/own-pool runs it in a personal pool, on this machine alone."


def check_pool(pool: Pool) -> None:
    """The runner is a job on the server's machine, which uses its owner's files and rights."""
    transport = pool._transport
    if transport.is_personal:
        return
    if transport.is_remote:
        raise SubmitError(
            f"a DAG cannot be submitted by token to {transport.name}: its runner works on the "
            "server's machine, in your folder and under your account",
            remedy=f"{_NOTHING} Log in to that machine and submit it there, with no token "
            "(unset KUNTUR_TOKEN, or run `kuntur logout`).",
        )
    uid = os.geteuid()
    least = load_config(transport.home.path)[knobs.MIN_OWNER_UID]
    if obstacle := _obstacle(uid, least):
        raise SubmitError(
            f"{obstacle}, so in {transport.name} a DAG's runner would be a guest, which can "
            "neither write in your folder nor submit your nodes",
            remedy=f"{_NOTHING} Submit it as an ordinary user. Or, {_OWN_POOL}",
        )
    for path, need in ((sys.executable, os.X_OK), (os.__file__, os.R_OK), (__file__, os.R_OK)):
        if not os.access(path, need):
            raise SubmitError(
                f"a DAG's runner is Kuntur under your account, which cannot use {path}",
                remedy=f"{_NOTHING} Have Python and Kuntur made readable by all, with "
                "`chmod -R o+rX` on the folders that they are installed in.",
            )


def _obstacle(uid: int, least: int) -> str:
    try:
        account = pwd.getpwuid(uid)
    except KeyError:
        return f"uid {uid} has no account"
    if 0 in (uid, account.pw_gid):
        return "no job runs as root or in root's group"
    if uid < least or uid == NOBODY.uid:
        return f"{account.pw_name} is a system account (see MIN_OWNER_UID)"
    return ""
