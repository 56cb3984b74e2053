"""Look up the accounts that jobs may run as, ahead of their offers and off the event loop.

A look-up can hang for as long as a directory service does. It then delays its own link for a
moment; after that the user's offers are refused, or served from what was last known.
"""

import asyncio
import contextlib
import logging
import os
import pwd
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

from kuntur.errors import ConfigError, KunturError
from kuntur.formats.config import Config, knobs
from kuntur.formats.own_account import own_name
from kuntur.host.reloading import LiveConfig
from kuntur.machine.identities import Candidates, Identities, NoAccountYet, Visitor, trusts
from kuntur.model.accounts import Account
from kuntur.protocol import link
from kuntur.worker.guests import guest_account
from kuntur.worker.posts import Duty, Post

_FRESH_SECONDS = 10.0
_WAIT_SECONDS = 2.0
_MAX_LOOK_UPS = 64  # at a time
_SPARE_LOW_UIDS = range(60700, 61184)  # which neither distributions nor systemd hand out


@dataclass(slots=True)
class _Entry:
    asked_at: float
    answer: Future[None] = field(default_factory=Future)
    found: Candidates | None = None  # the latest, even while it is asked for again


class AccountBook:
    def __init__(self) -> None:
        self._entries: dict[Visitor, _Entry] = {}
        self._domain = ""
        self._barred: frozenset[int] = frozenset()
        self._guest_uids: range | None = None  # None unless this is root's shared worker
        self._threads = threading.Semaphore(_MAX_LOOK_UPS)
        self._has_spoken = False

    def identities(self, live: LiveConfig, post: Post) -> Identities | None:
        """None for a personal pool. Raises a ConfigError."""
        if post.duty.is_one_users:
            return None
        config = live.current
        self._domain = live.at_start[knobs.UID_DOMAIN]
        allow_owner = config[knobs.STARTER_ALLOW_RUNAS_OWNER]
        if os.geteuid() != 0:
            name = own_name()
            self._admit_to_one_account(name, post)
            return Identities(self._domain, allow_owner, self.candidates, sole_name=name)
        self._guest_uids = _guest_uids(live.at_start)
        barred = self._barred = _server_uids(config)
        slot_accounts = {
            int(number): account
            for number in config.members(knobs.SLOT_USER)
            if (account := _slot_account(config, knobs.SLOT_USER.member(number).name, barred))
        }
        return Identities(
            self._domain,
            allow_owner,
            self.candidates,
            config[knobs.MIN_OWNER_UID],
            barred,
            slot_accounts,
            _slot_account(config, knobs.NOBODY_SLOT_USER.name, barred),
        )

    def reader(self, server: str) -> "LinkReader":
        return LinkReader(self, server)

    def is_needed(self) -> bool:
        return self._guest_uids is not None

    def candidates(self, visitor: Visitor) -> Candidates:
        found = self._entry(visitor).found
        if found is None:
            raise NoAccountYet(f"it is still looking up the account of {visitor.user}")
        return found

    async def learn(self, visitors: set[Visitor]) -> None:
        waits = [
            (entry, left)
            for entry in map(self._entry, visitors)
            if not entry.answer.done()
            and (left := entry.asked_at + _WAIT_SECONDS - time.monotonic()) > 0
        ]
        if waits:
            answers = [asyncio.wrap_future(entry.answer) for entry, _ in waits]
            await asyncio.wait(answers, timeout=max(left for _, left in waits))

    def _entry(self, visitor: Visitor) -> _Entry:
        now, last = time.monotonic(), self._entries.get(visitor)
        if last is not None and (now < last.asked_at + _FRESH_SECONDS or not last.answer.done()):
            return last
        entry = _Entry(now, found=last.found if last else None)
        if self._threads.acquire(blocking=False):
            self._entries[visitor] = entry
            threading.Thread(target=self._look_up, args=(visitor, entry), daemon=True).start()
        else:
            entry.answer.set_result(None)
        return entry

    def _look_up(self, visitor: Visitor, entry: _Entry) -> None:
        try:
            entry.found = self._find(visitor, entry.found)
        finally:
            self._threads.release()
            entry.answer.set_result(None)

    def _find(self, visitor: Visitor, last: Candidates | None) -> Candidates:
        assert self._guest_uids is not None
        is_trusted = trusts(self._domain, visitor.user)
        namesake = account_named(visitor.user.rpartition("@")[0]) if is_trusted else None
        if last is not None and last.guest is not None:
            return Candidates(namesake, last.guest)
        try:
            return Candidates(namesake, guest_account(visitor, self._guest_uids, self._barred))
        except KunturError as error:
            if last is None:
                advice = f"{error.cause}. {error.remedy}"
                logging.warning("there is no guest uid for %a: %s", visitor.user, advice)
            return Candidates(namesake, None, error.cause)

    def _admit_to_one_account(self, name: str, post: Post) -> None:
        if not self._has_spoken and post.duty is Duty.JOINED:
            self._has_spoken = True
            logging.warning(
                "this worker is not root, so every job runs as %s, and can read the worker's "
                "token and the other jobs' files. To keep them apart, start it as root",
                name,
            )


class LinkReader:
    """Reads along on one link, to see whose jobs are about to be offered."""

    def __init__(self, book: AccountBook, server: str) -> None:
        self._book = book
        self._server = server
        self._pool = ""
        self._users: dict[int, str] = {}  # by cluster

    async def read(self, messages: Sequence[link.ToWorker]) -> None:
        if not self._book.is_needed():
            return
        visitors = set()
        for message in messages:
            match message:
                case link.Welcome(pool=pool):
                    self._pool = pool
                case link.ShareCluster(cluster=cluster, ad={"User": str(user)}):
                    self._users[cluster] = user
                case link.ForgetCluster(cluster=cluster):
                    self._users.pop(cluster, None)
                case link.Offer(attempt=attempt) if attempt.cluster in self._users:
                    visitors.add(Visitor(self._server, self._pool, self._users[attempt.cluster]))
        await self._book.learn(visitors)


def account_named(name: str) -> Account | None:
    """May block. Root's group is left out of its groups."""
    try:
        entry = pwd.getpwnam(name)
    except (KeyError, ValueError):
        return None
    if entry.pw_name != name:  # some directories ignore case, but the pool's users differ by it
        return None
    groups = tuple(sorted(set(os.getgrouplist(name, entry.pw_gid)) - {0}))
    return Account(name, entry.pw_uid, entry.pw_gid, groups, entry.pw_dir)


def _server_uids(config: Config) -> frozenset[int]:
    """Whom a server on this machine may have become."""
    uids = {knobs.FALLBACK_SERVER_ID}
    if ids := config[knobs.CONDOR_IDS]:
        uids.add(ids[0])
    with contextlib.suppress(KeyError):
        uids.add(pwd.getpwnam(knobs.SERVER_ACCOUNT).pw_uid)
    return frozenset(uids)


def _slot_account(config: Config, knob: str, barred: frozenset[int]) -> Account | None:
    if (name := config.text(knob)) is None:
        written = (each.value for each in config.settings() if each.name.upper().endswith(knob))
        if any("STARTER_SLOT_NAME" in value.upper() for value in written):
            logging.warning("%s cannot use STARTER_SLOT_NAME; each user gets a guest uid", knob)
        return None
    account = account_named(name)
    if account is None:
        problem = "names no account of this machine"
    elif account.uid == 0 or account.gid == 0:
        problem = "is root or has root's group, and no job runs so"
    elif account.uid in barred:
        problem = "is the server's own account, and no job runs as that"
    else:
        return account
    remedy = "Name an account that serves nothing else, or unset it to give each user a guest uid."
    raise config.unusable(knob, KunturError(problem, remedy=remedy))


def _guest_uids(config: Config) -> range:
    first = config[knobs.FIRST_GUEST_UID]
    uids = range(first, first + config[knobs.NUM_GUEST_UIDS])
    if _are_mapped(uids):
        return uids
    if first == int(knobs.FIRST_GUEST_UID.default) and _are_mapped(_SPARE_LOW_UIDS):
        return _SPARE_LOW_UIDS
    raise ConfigError(
        f"the worker is in a user namespace that lacks the guests' uids, {first} to {uids[-1]}",
        remedy="Set FIRST_GUEST_UID and NUM_GUEST_UIDS to a range in /proc/self/uid_map.",
    )


def _are_mapped(numbers: range) -> bool:
    """In a container there may be only 65,536 uids and gids, or one."""
    for name in ("uid_map", "gid_map"):
        with contextlib.suppress(FileNotFoundError), open(f"/proc/self/{name}") as lines:
            spans = [tuple(map(int, line.split())) for line in lines]
            if not any(at <= numbers.start and numbers.stop <= at + n for at, _, n in spans):
                return False
    return True
