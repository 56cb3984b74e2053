"""`-name` and `-pool`, which may only name the pool that the command would use anyway."""

from typing import NamedTuple

from kuntur.cli.condor.flags import Arguments, Flag
from kuntur.client.pool import Pool, caller_in
from kuntur.errors import KunturError

NAME = Flag("name", 1, "SERVER", "must be this pool's server")
POOL = Flag("pool", 1, "HOST[:PORT]", "must be this pool's server")

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Server(NamedTuple):
    """The address is as ads write it."""

    host: str
    address: str


def server_of(pool: Pool) -> Server:
    if known := caller_in(pool):
        return Server(known.host, known.address)
    from kuntur.formats.config import knobs, load_config
    from kuntur.protocol.link import LOCAL_ADDRESS

    return Server(load_config(pool._transport.home.path)[knobs.FULL_HOSTNAME], LOCAL_ADDRESS)


def check_names(arguments: Arguments, pool: Pool) -> None:
    """No name is looked up, and no other pool is ever asked."""
    if not (named := arguments.each("name", "pool")):
        return
    server = server_of(pool)
    ours = {server.host.lower(), server.host.lower().partition(".")[0], _host_in(server.address)}
    if not pool._transport.is_remote:
        ours.update(_LOOPBACK)
    for given in named:
        if _host_in(given.value) not in ours:
            raise KunturError(
                f"-{given.name} {given.value} is not this pool, whose server is {server.host}",
                remedy="To use another pool, set KUNTUR_TOKEN or KUNTUR_HOME.",
            )


def _host_in(name: str) -> str:
    """Of `schedd@host`, `host:port`, `[::1]:port` or `<host:port?options>`."""
    place = name.strip("<>").partition("?")[0].rpartition("@")[2].lower()
    if place.startswith("["):
        return place[1:].partition("]")[0]
    return place.partition(":")[0] if place.count(":") == 1 else place
