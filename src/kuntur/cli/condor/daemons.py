"""`condor_reconfig` and `condor_reschedule`, which in HTCondor send a command to a daemon."""

from kuntur.cli.condor.addressing import POOL_FLAGS, check_name, check_pool
from kuntur.cli.condor.flags import WORD, Arguments, Flag, Syntax
from kuntur.cli.condor.launch import complain, warn

_DAEMONS = ("master", "schedd", "startd", "collector", "negotiator")
_ON_EACH_MACHINE = ("master", "startd")
_MISSING = "addr constraint annex debug"

_RECONFIG = Syntax(
    "condor_reconfig",
    "[HOST]...",
    "Have the server and its workers read their configuration again; or, on a machine that has\n"
    "only a worker, that worker. It returns when they have.",
    [
        Flag("all", 1, "", "every machine, which a server does in any case"),
        Flag("full", 1, "", "the same as without it, as in HTCondor"),
        *POOL_FLAGS,
        Flag("daemon", 2, "NAME", "the daemon to name in the answer", aliases=(("subsystem", 2),)),
        *(Flag(name, 3, "", f"the same as -daemon {name}") for name in _DAEMONS),
    ],
    missing=_MISSING,
    examples=["", "-all"],
)
_RESCHEDULE = Syntax(
    "condor_reschedule",
    "[HOST]...",
    "Check that the pool answers. Kuntur matches jobs at every change, so none waits for this.",
    [Flag("all", 1, "", "every server, of which there is one"), *POOL_FLAGS],
    missing=_MISSING,
    examples=[""],
)


def reconfig(words: list[str]) -> int:
    from kuntur.client.reconfiguring import reconfigure

    arguments = _RECONFIG.parse(words)
    given = arguments.last("daemon", *_DAEMONS)
    daemon = (given.values or [given.name])[0].lower() if given else "master"
    if daemon not in _DAEMONS:
        raise _RECONFIG.misuse(f"-daemon must be one of {', '.join(_DAEMONS)}, not {daemon!r}")
    addressees = _addressees(arguments, daemon)
    report = reconfigure([])
    for addressee in addressees:
        print(f'Sent "Reconfig" command to {addressee}')
    warn(report.warnings)
    if report.need_restart:
        names = ", ".join(sorted(set(report.need_restart)))
        complain(f"WARNING: these take effect only after a restart: {names}")
    for problem in report.problems:
        complain(f"ERROR: {problem}")
    return 1 if report.problems else 0


def reschedule(words: list[str]) -> int:
    from kuntur.client.pool import connect

    addressees = _addressees(_RESCHEDULE.parse(words), "schedd")
    connect().slots()
    for addressee in addressees:
        print(f'Sent "Reschedule" command to {addressee}')
    return 0


def _addressees(arguments: Arguments, daemon: str) -> list[str]:
    check_pool(Arguments(arguments.each("pool")))
    hosts = [given.value for given in arguments.each(WORD, "name")]
    for host in hosts:
        if daemon not in _ON_EACH_MACHINE or host.lower() not in _machine_names():
            check_name(host, "the host")
    if "all" in arguments and not hosts:
        hosts = _everywhere(daemon)
    return [f"{daemon} {host}" for host in hosts] or [f"local {daemon}"]


def _everywhere(daemon: str) -> list[str]:
    from kuntur.client.daemon_ads import server_of
    from kuntur.client.pool import connect

    if _is_lone_worker():
        return []
    machines = _machines() if daemon in _ON_EACH_MACHINE else set()
    return sorted(machines if daemon == "startd" else machines | {server_of(connect()).host})


def _machine_names() -> set[str]:
    hosts = set() if _is_lone_worker() else {host.lower() for host in _machines()}
    return hosts | {host.partition(".")[0] for host in hosts}


def _machines() -> set[str]:
    """Those that a server passes the request on to."""
    from kuntur.client.pool import connect

    return {slot.string("Machine", "") for slot in connect().slots()}


def _is_lone_worker() -> bool:
    """Such a machine reaches none but itself."""
    from kuntur.client.locating import service_home
    from kuntur.client.transport import Transport

    return service_home("worker").is_joined() and not Transport.find().home.is_shared()
