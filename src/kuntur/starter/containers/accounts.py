"""Run Apptainer as a job's account. An engine is driven by root instead, with `--user`."""

import os
import re

from kuntur.files import kernel
from kuntur.host.sandboxes import make_sandbox
from kuntur.model.accounts import Account
from kuntur.starter import guest_names, rights

# The user can read Apptainer's environment, so it gets only what the machine's owner set for it.
_KEPT = re.compile(r"PATH|LANG|TZ|SSL_CERT_\w+|(https?|no)_proxy|(APPTAINER|SINGULARITY)_\w+", re.I)
_ROOTS = re.compile(r".*_(USERNAME|PASSWORD|PASSPHRASE|TOKEN|AUTH_?FILE|CACHEDIR|CONFIGDIR)")


def turn_into(account: Account, folder: str, sandbox: str, *, no_setuid: bool = False) -> None:
    """For good, in a process with one thread that has imported all that it will need.

    `folder` is for the account's pulled images, which no other account can read or change.
    """
    if not folder.startswith(f"{sandbox}/"):  # in there, the account makes it itself
        make_sandbox(folder, account)
    with guest_names.lists_with(account, sandbox) as names:
        guest_names.mount_privately(names)
    kept = {n: v for n, v in os.environ.items() if _KEPT.fullmatch(n) and not _ROOTS.fullmatch(n)}
    os.environ.clear()
    os.environ.update(kept, HOME=account.home if account.is_owner else folder)
    for prefix in ("APPTAINER", "SINGULARITY"):
        os.environ[f"{prefix}_CACHEDIR"] = f"{folder}/cache"
        if not account.is_owner:
            os.environ[f"{prefix}_CONFIGDIR"] = f"{folder}/config"
    rights.become(account, no_setuid=no_setuid)
    # The starter believes what this process says, so its user must not be able to trace it.
    kernel.forbid_tracing()


def has_only_rights_of(account: Account, pid: int) -> bool:
    """An engine might take more groups from the image's own /etc/group."""
    with open(f"/proc/{pid}/status", "rb") as lines:
        status = {line.partition(b":")[0]: line.split()[1:] for line in lines}
    gids = set(map(int, status[b"Gid"] + status[b"Groups"]))
    uids = set(map(int, status[b"Uid"]))
    return uids == {account.uid} and gids <= {account.gid, *account.groups}
