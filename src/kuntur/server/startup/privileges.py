"""A shared server that starts as root gives that up, and keeps only a broker."""

import os
import pwd
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import parse_qsl

import kuntur
from kuntur.errors import ConfigError, PoolError
from kuntur.files import kernel
from kuntur.files.broker import Broker
from kuntur.formats.config import Config, knobs
from kuntur.formats.config.sources import CONFIG_FOLDER
from kuntur.host import logs
from kuntur.host.daemon import Daemon
from kuntur.model.accounts import Account
from kuntur.server.startup import handover, reach


def give_up_root(daemon: Daemon, config: Config) -> Broker | None:
    """None if the process was not root. Its listeners are open already, and it has no thread."""
    if os.geteuid() != 0:
        return None
    home, account = daemon.home.path, server_account(config)
    _check_what_stays_roots(home, config, account)
    spool, log = config[knobs.SPOOL], config[knobs.LOG]
    with _step(f"give {spool} to", account, "Set SPOOL to a new folder on a local disk."):
        handover.give_spool(spool, account)
    with _step(f"give the logs in {log} to", account, "Move them, or set LOG to a new folder."):
        names = logs.names_of("server.log", config[knobs.MAX_NUM_SCHEDD_LOG])
        handover.give_logs(log, [*names, *logs.names_of("match.log", 1)], account)
    broker = Broker()  # before the view changes, since users' paths must mean what they say
    with _step("become", account, "Set CONDOR_IDS to ids that exist here, or start as a user."):
        _keep_within_reach([home, spool, log], _configuration(home, config), account)
        kernel.leave_keyring()
        kernel.become(account.uid, account.gid, list(account.groups))
    _check_python(account)
    return broker


def server_account(config: Config) -> Account:
    if ids := config[knobs.CONDOR_IDS]:
        uid, gid = ids
        with suppress(KeyError):
            return _listed(pwd.getpwuid(uid).pw_name, uid, gid)
        return Account(f"uid {uid}", uid, gid)
    with suppress(KeyError):
        entry = pwd.getpwnam(knobs.SERVER_ACCOUNT)
        if entry.pw_uid == 0:
            raise PoolError(
                f"the account {entry.pw_name}, which the server would become, has root's uid",
                remedy="Give it a uid of its own, or set CONDOR_IDS.",
            )
        return _listed(entry.pw_name, entry.pw_uid, entry.pw_gid)
    uid = knobs.FALLBACK_SERVER_ID
    with suppress(KeyError):
        raise PoolError(
            f"the server would become uid {uid}, but that is {pwd.getpwuid(uid).pw_name}'s",
            remedy=f"Make it an account, with `useradd --system {knobs.SERVER_ACCOUNT}`, "
            "or set CONDOR_IDS.",
        )
    return Account(f"uid {uid}", uid, uid)


def check_sources(config: Config) -> None:
    """A file that `reach` shows by itself stays the old one when an editor replaces it."""
    for source in config.sources:
        with suppress(OSError):
            if os.stat(source).st_nlink == 0:
                raise ConfigError(
                    f"{source} was replaced, in a folder that the server's account cannot enter",
                    remedy="Restart the server, or keep the file in a folder that is open to it.",
                )


def _listed(name: str, uid: int, gid: int) -> Account:
    return Account(name, uid, gid, tuple(os.getgrouplist(name, gid)))


@contextmanager
def _step(action: str, account: Account, remedy: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"cannot {action} the server's account ({account.name}): {error.strerror}"
        raise PoolError(cause, remedy=remedy) from None


def _check_what_stays_roots(home: Path, config: Config, account: Account) -> None:
    """Whoever can change the configuration can make root run anything at the next start."""
    spool = config[knobs.SPOOL].resolve()
    for place in (home, home / CONFIG_FOLDER, config[knobs.LOG], config[knobs.EXECUTE]):
        if place.resolve().is_relative_to(spool):
            raise ConfigError(
                f"SPOOL, which goes to the server's account, contains {place}",
                where=config.origin(knobs.SPOOL.name),
                remedy="Give SPOOL a folder of its own.",
            )
    for place in (home, home / CONFIG_FOLDER):
        if place.exists() and place.stat().st_uid == account.uid:
            raise PoolError(
                f"{place} belongs to the server's account ({account.name}), which could then "
                "change what root reads and runs",
                remedy=f"Run `chown root {shlex.quote(str(place))}`.",
            )


def _configuration(home: Path, config: Config) -> list[str]:
    """What `kuntur reconfig` reads again, beside the home, and the program that sends mail."""
    root = config.text("CONFIG_ROOT") or ""
    folders = [os.path.join(root, folder) for folder in config[knobs.LOCAL_CONFIG_DIR]]
    shown = [str(home / CONFIG_FOLDER), *folders]
    files = [
        source
        for source in (*config.sources, config[knobs.MAIL], config[knobs.SENDMAIL])
        if not any(Path(source).is_relative_to(each) for each in shown)
    ]
    # The socket's folder, and files such as `passfile`.
    given = parse_qsl(config[knobs.DATABASE_URL].partition("?")[2])
    files += (part for _, value in given for part in value.split(","))
    return [place for place in (*folders, *files) if os.path.isabs(place) and os.path.exists(place)]


def _keep_within_reach(needed: list[Path], wanted: list[str], account: Account) -> None:
    python = [*sys.path, *kuntur.__path__, f"{sys.base_prefix}/lib"]
    # The gateway for HTCondor's clients is a process of its own.
    python += [
        os.path.dirname(sys.executable),
        f"{sys.prefix}/pyvenv.cfg",
        f"{sys.base_prefix}/bin",
    ]
    python = [os.path.abspath(each) for each in python if os.path.exists(each)]
    places = [*map(str, needed), *wanted, *python]
    if not any(reach.closed_folder(place, account) for place in places):
        return
    try:
        reach.reveal(places, account)
    except OSError:
        for place in needed:
            if closed := reach.closed_folder(place, account):
                raise PoolError(
                    f"the server's account ({account.name}) cannot reach {place}, "
                    f"since {closed} is closed to it",
                    remedy=f"Run `chmod o+x {shlex.quote(closed)}`, or set KUNTUR_HOME to a "
                    "folder such as /var/lib/kuntur.",
                ) from None
        reach.import_through_descriptors(account)


def _check_python(account: Account) -> None:
    """Better now than at the first import that is put off until it is needed."""
    for module in (os, kuntur):
        file = str(module.__file__)
        if not os.access(file, os.R_OK) or not os.access(os.path.dirname(file), os.R_OK):
            raise PoolError(
                f"the server's account ({account.name}) cannot read {os.path.realpath(file)}",
                remedy="Make Python and Kuntur readable by all, with `chmod -R o+rX` on the "
                "folders that they are installed in.",
            )
