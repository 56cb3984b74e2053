"""`-name` and `-pool`. A command has one pool, which they may name but cannot change."""

from kuntur.cli.condor.flags import Arguments, Flag
from kuntur.errors import KunturError

ONLY_POOL = Flag("pool", 1, "HOST", "the server, which must be this pool's")
POOL_FLAGS = (
    Flag("name", 1, "HOST", "the server, which must be this pool's"),
    Flag("pool", 1, "HOST", "the same"),
)
ADDRESS = Flag("addr", 2, "<HOST:PORT>", "the same", aliases=(("address", 2),))
# A site can keep its scripts working by leaving its old names in these.
_ALIASES = ("CONDOR_HOST", "COLLECTOR_HOST", "SCHEDD_NAME")
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")


def check_pool(arguments: Arguments) -> None:
    """Refuse a command that was meant for another pool."""
    for given in arguments.each("name", "pool", "remote", "addr"):
        check_name(given.value, f"-{given.name}")


def check_name(name: str, role: str) -> None:
    """No name is looked up, and no other host is contacted."""
    from kuntur.client.tokens import identity
    from kuntur.client.transport import Transport
    from kuntur.formats.config import knobs, load_config

    transport = Transport.find()
    config = load_config(transport.home.path)
    names = [word for alias in _ALIASES for word, _ in config.listed(alias)]
    if transport.is_personal:
        host = config[knobs.FULL_HOSTNAME]
    else:
        server = identity(transport)
        host = server.host
        names.append(server.address)
    names += [host, host.partition(".")[0]]
    names += [transport.name.rpartition(" ")[2]] if transport.is_remote else _THIS_MACHINE
    if _host_in(name) not in set(map(_host_in, names)) - {""}:
        raise KunturError(
            f"{role} {name} is not {transport.name}, whose server is {host}",
            remedy="Nothing was done. Choose a pool with `kuntur login`, KUNTUR_TOKEN or "
            "KUNTUR_HOME. If that is an old name of this one, add it to COLLECTOR_HOST.",
        )


def _host_in(name: str) -> str:
    """Of `schedd@host`, `host:9618` or `<host:9618?sock=x>`."""
    name = name.strip("<>").partition("?")[0].rpartition("@")[2].lower()
    if name.startswith("["):
        return name[1:].partition("]")[0]
    return name.partition(":")[0] if name.count(":") == 1 else name
