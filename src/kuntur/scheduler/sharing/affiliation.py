"""To whom a job is charged, given what its `AccountingGroup` claims.

An invented name must not give its inventor a clean slate, nor spend another's. So a job is its
owner's, within a group only if the pool has that group and the owner may use it. Only a delegate,
such as a portal's account, is taken at its word.
"""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

from kuntur.formats.config.sharing import GroupRules, SharingRules


class Affiliation(NamedTuple):
    submitter: str
    group: str = ""  # in lower case; empty for <none>
    closed_group: str = ""  # the one that it named, if its owner is no member
    is_renamed: bool = False  # it is not charged to the name that it gave


def affiliation(
    rules: SharingRules, user: str, claim: str, home_domain: str, *, trusts_all: bool
) -> Affiliation:
    if not claim:
        return Affiliation(user)
    owner, _, domain = user.rpartition("@")
    group = _deepest_group(rules, claim)
    if trusts_all or _is_listed(owner, domain, rules.delegates, home_domain):
        if group is None:
            return Affiliation(f"{claim}@{domain}")
        rest = claim[len(group.name) :] or f".{owner}"
        return Affiliation(f"{group.name}{rest}@{domain}", group.name.lower())
    if group is None:
        is_nice = claim.lower().startswith(f"{rules.nice_group.lower()}.")
        name = f"{rules.nice_group}.{owner}" if is_nice else owner
        return Affiliation(f"{name}@{domain}", is_renamed=claim.lower() != name.lower())
    if not _is_listed(owner, domain, group.members, home_domain):
        return Affiliation(user, closed_group=group.name, is_renamed=True)
    name = f"{group.name}.{owner}"
    is_renamed = claim.lower() not in (name.lower(), group.name.lower())
    return Affiliation(f"{name}@{domain}", group.name.lower(), is_renamed=is_renamed)


def default_factor(rules: SharingRules, submitter: str, group: str) -> float:
    if group in rules.groups and (factor := rules.groups[group].factor) is not None:
        return factor
    if submitter.lower().startswith(f"{rules.nice_group.lower()}."):
        return rules.nice_factor
    is_remote = rules.local_domain.lower() not in ("", submitter.rpartition("@")[2].lower())
    return rules.remote_factor if is_remote else rules.default_factor


def _deepest_group(rules: SharingRules, claim: str) -> GroupRules | None:
    found, path = None, ""
    for part in claim.lower().split("."):
        path = f"{path}.{part}" if path else part
        if path not in rules.groups:
            break
        found = rules.groups[path]
    return found


def _is_listed(owner: str, domain: str, entries: Iterable[str], home_domain: str) -> bool:
    """A bare name is one of the pool's own domain."""
    for entry in entries:
        name, at, its_domain = entry.partition("@")
        its_domain = its_domain if at else "*" if entry == "*" else home_domain or "*"
        if fnmatchcase(owner, name) and fnmatchcase(domain.lower(), its_domain.lower()):
            return True
    return False
