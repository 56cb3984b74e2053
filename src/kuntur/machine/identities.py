"""Choose the account that a job of a shared pool runs as.

It is the job's owner if the machine trusts the owner's domain. Otherwise it is the slot's account
if there is one, or else a guest: a uid that this user alone has, and that no list of users names.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from kuntur.classad import ClassAd, Expr, is_true
from kuntur.errors import KunturError
from kuntur.model.accounts import NOBODY, Account
from kuntur.model.slots import SlotKind


class NoAccountYet(KunturError):
    """The machine cannot give the job an account just now. The job is not at fault."""


class Visitor(NamedTuple):
    """A user as this machine knows one. The same name in another pool is someone else."""

    server: str
    pool: str
    user: str  # name@domain


class Candidates(NamedTuple):
    namesake: Account | None  # the machine's account of the user's name, if the domain is trusted
    guest: Account | None  # None if there was no uid to give
    problem: str = ""  # why not


class Identity(NamedTuple):
    account: Account | None  # None: the worker's own
    why_not_owner: str = ""  # empty if it is the owner's


@dataclass(frozen=True)
class Identities:
    domain: str
    allow_owner: Expr
    candidates: Callable[[Visitor], Candidates]  # answers at once, or raises NoAccountYet
    min_uid: int = 1000
    barred_uids: frozenset[int] = frozenset()  # the server's
    slot_accounts: Mapping[int, Account] = field(default_factory=dict)
    other_slots_account: Account | None = None
    sole_name: str | None = None  # of a worker that is not root, and so has no other account

    def choose(
        self, server: str, pool: str, job: ClassAd, slot: ClassAd, kind: SlotKind
    ) -> Identity:
        """Raises NoAccountYet, or another KunturError if the job can never run here."""
        user = job.string("User", "")
        name, _, domain = user.rpartition("@")
        distrust = ""
        if not trusts(self.domain, user):
            distrust = f"the machine's UID_DOMAIN is {self.domain}, not {domain}"
        if self.sole_name is not None:
            return self._as_worker(name, distrust, kind)
        found = self.candidates(Visitor(server, pool, user))
        why_not = distrust or self._objection(name, found.namesake, job, slot, kind)
        if not why_not:
            return Identity(found.namesake)
        lent = self.slot_accounts.get(slot.integer("SlotID", 0), self.other_slots_account)
        if lent is not None and kind.is_vanilla:
            return Identity(replace(lent, is_owner=False), why_not)
        if found.guest is None:
            raise NoAccountYet(f"it has no guest uid for {user}: {found.problem}")
        return Identity(found.guest, why_not)

    def _as_worker(self, name: str, distrust: str, kind: SlotKind) -> Identity:
        if name == self.sole_name and not distrust:
            return Identity(None)
        if not kind.is_vanilla:
            # It would have the server's keys, and could speak for any user.
            raise KunturError(
                f"the server was not started by root, so a {kind.lower()} universe job of {name} "
                f"would run as the server's own account, {self.sole_name}",
                remedy="Use the vanilla universe, or have the server started by root.",
            )
        return Identity(None, distrust or "the worker was not started by root")

    def _objection(
        self, name: str, account: Account | None, job: ClassAd, slot: ClassAd, kind: SlotKind
    ) -> str:
        if account is None:
            return f"the machine has no account {name}"
        if account.uid == 0 or account.gid == 0:
            return "no job runs as root or in root's group"
        if account.uid in self.barred_uids:
            return f"{name} is the server's own account"
        if account.uid < self.min_uid or account.uid == NOBODY.uid:
            return f"{name} is a system account"
        if not job.boolean("RunAsOwner", True, slot):
            return "it has run_as_owner = false"
        if kind.is_vanilla and not is_true(self.allow_owner.evaluate(slot, job)):
            return "STARTER_ALLOW_RUNAS_OWNER is not true for it"
        return ""


def trusts(domain: str, user: str) -> bool:
    """Does a machine with this UID_DOMAIN take the name in name@domain for one of its own?"""
    return "@" in user and user.rpartition("@")[2].lower() == domain.lower()
