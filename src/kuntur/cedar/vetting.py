"""Ads come ready-made, so what `kuntur submit` would refuse or warn of is looked for in them."""

from collections.abc import Iterator

from kuntur.cedar.new_clusters import NewCluster
from kuntur.classad import ClassAd, unparse
from kuntur.errors import PoolError
from kuntur.formats.submit.catalog import COMMANDS
from kuntur.formats.submit.topics.program import universe_problem
from kuntur.protocol.tokens import Identity

SPOOLING = ("spooling", "Submit without it: the server reads your files. Or use `kuntur submit`.")
CREDENTIALS = ("storing credentials", "Send the job what it needs with transfer_input_files.")

_SPOOLING_INPUT = 16  # a hold code
_ASK_FOR_CREDENTIALS = ("oauthservicesneeded", "sendcredential", "x509userproxy", "scitokensfile")
_LIMITED = {
    command.attribute.lower(): command
    for command in COMMANDS.values()
    if command.attribute and command.limitation
}


def unsupported(what: str, remedy: str) -> PoolError:
    return PoolError(f"{what} is not supported through HTCondor's clients", remedy=remedy)


def check(cluster: NewCluster, identity: Identity) -> Iterator[str]:
    """Yields warnings, and raises PoolError."""
    first = cluster.procs[0] if cluster.procs else cluster.ad
    if problem := universe_problem(first.get("JobUniverse", 5)):
        raise PoolError(problem.cause, remedy=problem.remedy)
    for ad in (cluster.ad, *cluster.procs):
        yield from _check_own(ad, identity)


def _check_own(ad: ClassAd, identity: Identity) -> Iterator[str]:
    for name, value in ad.own_items():
        match key := name.lower():
            case "holdreasoncode" if value == _SPOOLING_INPUT:
                raise unsupported(*SPOOLING)
            case _ if key in _ASK_FOR_CREDENTIALS and value:
                raise unsupported(*CREDENTIALS)
            case "owner" if isinstance(value, str) and value != identity.name:
                raise PoolError(
                    f"you are {identity.name}, and cannot submit jobs whose Owner is {value[:60]}",
                    remedy="Leave Owner out.",
                )
        if command := _LIMITED.get(key):
            text = value if isinstance(value, str) else unparse(value)
            if text.strip().lower() not in ("", "undefined", command.harmless):
                yield f"`{command.name}` {command.limitation}."
