"""`condor_drain`."""

from kuntur.classad import ClassAd, is_true
from kuntur.cli.condor.addressing import ONLY_POOL, check_pool
from kuntur.cli.condor.flags import WORD, Arguments, Flag, Syntax
from kuntur.cli.condor.launch import Failure, complain
from kuntur.cli.condor.selection import expression
from kuntur.client.daemon_ads import worker_of
from kuntur.client.machines import drain
from kuntur.client.pool import connect
from kuntur.errors import KunturError, PoolError
from kuntur.protocol.draining import Drain
from kuntur.protocol.link import DrainPace

SYNTAX = Syntax(
    "condor_drain",
    "MACHINE",
    "Empty a machine of jobs, and keep new ones off it.",
    [
        Flag("graceful", 1, "", "stop its jobs after their retirement time (the default)"),
        Flag("quick", 1, "", "ask them to stop now"),
        Flag("fast", 1, "", "kill them now"),
        Flag("reason", 3, "TEXT", "record why"),
        Flag("resume-on-completion", 1, "", "take jobs again as soon as it is empty"),
        Flag("check", 2, "EXPR", "drain only if this is true of each of its slots"),
        Flag("cancel", 1, "", "end a drain"),
        ONLY_POOL,
    ],
    missing="""exit-on-completion restart-on-completion reconfig-on-completion request-id start
        verbose debug""",
    examples=["-quick -reason 'a reboot is due' node7", "-cancel node7"],
)

_MISUSED = 2


def main(words: list[str]) -> int:
    try:
        arguments = _parse(words)
    except KunturError as error:
        complain(f"ERROR: {error}")
        return _MISUSED
    checks = {text: expression(text, "-check") for text in arguments.values("check")}
    check_pool(arguments)
    slots = _slots_of(arguments.values(WORD)[0])
    machine, address = worker_of(slots[0]), slots[0].string("MyAddress", "")
    given = arguments.last("graceful", "quick", "fast")
    pace = None if "cancel" in arguments else DrainPace(given.name if given else "graceful")
    reason = arguments.values("reason")[-1] if "reason" in arguments else "by command"
    try:
        if pace and any(slot.boolean("Draining", False) for slot in slots):
            raise PoolError(
                "Draining already in progress.",
                remedy=f"`condor_drain -cancel {machine}` ends it; `kuntur drain` can hasten it.",
            )
        for text, check in checks.items():
            if unfit := [slot for slot in slots if not is_true(check.evaluate(slot))]:
                raise PoolError(f"-check {text} is not true of {unfit[0]['Name']}")
        drain(Drain(pace, machine, reason if pace else "", "resume-on-completion" in arguments))
    except PoolError as error:
        request = "DRAIN_JOBS" if pace else "CANCEL_DRAIN_JOBS"
        raise Failure(f"Attempt to send {request} to startd {address} failed\n{error}") from None
    if pace is None:
        print(f"Sent request to cancel draining on {machine}")
    else:
        print(
            f"Sent request to drain the startd {address} with {machine}. This only affects the "
            "single startd; any other startds running on the same host will not be drained."
        )
    return 0


def _parse(words: list[str]) -> Arguments:
    arguments = SYNTAX.parse(words)
    if len(arguments.values(WORD)) != 1:
        raise SYNTAX.misuse("must specify one target machine")
    if "cancel" in arguments and (
        given := arguments.last("check", "reason", "resume-on-completion")
    ):
        raise SYNTAX.misuse(f"cannot use -{given.name} with -cancel")
    return arguments


def _slots_of(name: str) -> list[ClassAd]:
    """A machine goes by its worker's name, its host's, or that of one of its slots."""
    slots = connect().slots()
    for names in (_exact_names, _host_names):
        machines = {worker_of(slot) for slot in slots if name.lower() in names(slot)}
        if len(machines) == 1:
            return [slot for slot in slots if worker_of(slot) in machines]
        if machines:
            raise Failure(
                f"ERROR: {name} has several workers",
                remedy=f"Name one: {', '.join(sorted(machines))}.",
            )
    raise Failure(
        f"ERROR: Can't find address for startd {name}", remedy="`condor_status` lists them."
    )


def _exact_names(slot: ClassAd) -> tuple[str, ...]:
    return slot.string("Name", "").lower(), worker_of(slot).lower()


def _host_names(slot: ClassAd) -> tuple[str, ...]:
    host = slot.string("Machine", "").lower()
    return host, host.partition(".")[0]
