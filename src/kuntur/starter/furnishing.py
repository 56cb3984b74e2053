"""Get a sandbox ready for its program: make it, and write the launch's files and secrets.

Like `spawn`, this may hang, and touches the sandbox with the rights of the job's account.
"""

import contextlib
import errno
import os
from collections.abc import Mapping

from kuntur.host.sandboxes import make_sandbox
from kuntur.model.jobs import HoldCode
from kuntur.model.tickets import Blame
from kuntur.protocol.starter import Launch
from kuntur.starter import rights, spares
from kuntur.starter.causes import describe
from kuntur.starter.spawn_failures import (
    account_failure,
    machine_failure,
    path_failure,
)


def furnish(launch: Launch, *, again: bool, is_spare: bool) -> None:
    """Before `spawn`."""
    if launch.account is not None:
        _check_account(launch)
    if is_spare and spares.refill(launch.sandbox, launch.files):
        return
    if not again or launch.secrets:
        _furnish_sandbox(launch, launch.secrets if again else launch.files | launch.secrets)


def remove_secrets(launch: Launch) -> None:
    """Before outputs are sent, which may be the whole sandbox."""
    for name in launch.secrets:
        with contextlib.suppress(OSError), rights.acting_as(launch.account):
            os.unlink(f"{launch.sandbox}/{name}")


def _check_account(launch: Launch) -> None:
    assert launch.account is not None
    if rights.is_privileged(launch.account):
        raise account_failure(launch, "as no job runs as root or in root's group", Blame.MACHINE)
    try:
        with rights.acting_as(launch.account):
            pass
    except OSError as error:
        raise account_failure(launch, f"with {describe(error)}", Blame.MACHINE) from None


def _furnish_sandbox(launch: Launch, files: Mapping[str, str]) -> None:
    path = launch.sandbox
    try:
        make_sandbox(path, launch.account)
        with rights.acting_as(launch.account):
            for name, text in files.items():
                path = f"{launch.sandbox}/{name}"
                with open(_create(path, 0o600 if name in launch.secrets else 0o666), "wb") as file:
                    file.write(text.encode(errors="surrogateescape"))
    except OSError as error:
        reason = f"Failed to set up the sandbox: cannot create '{path}': {describe(error)}"
        remedy = "The machine's owner should check that EXECUTE is writable and has room."
        if error.errno in (errno.EISDIR, errno.EEXIST) and path != launch.sandbox:
            remedy = f"Give no input the name {os.path.basename(path)}."
            code = HoldCode.FailedToCreateProcess
            raise path_failure(launch, reason, remedy, code, "create", path, error) from None
        raise machine_failure(reason, remedy, path, error) from None


def _create(path: str, mode: int) -> int:
    """In place of an input of the same name, which may be a link."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    try:
        return os.open(path, flags, mode)
    except FileExistsError:
        os.unlink(path)
        return os.open(path, flags, mode)
