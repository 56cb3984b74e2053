"""Give the tools in LIBEXEC, and Chirp, to the jobs that use them. Others pay a few look-ups."""

from msgspec.structs import replace

from kuntur.classad import ClassAd
from kuntur.classad.shortcuts import has_any, keys
from kuntur.machine.claims import Terms
from kuntur.machine.settings import Settings
from kuntur.protocol import chirp
from kuntur.protocol.containers import Mount
from kuntur.protocol.starter import Launch
from kuntur.scheduler.chirp import wishes_of
from kuntur.tools import PROGRAMS

_WISHES = keys("WantIOProxy", "WantRemoteUpdates", "WantDelayedUpdates")
_LIBEXEC = "_CONDOR_LIBEXEC"
_USUAL_PATH = "/usr/local/bin:/usr/bin:/bin"
# Root's personal pool runs its jobs as root, which Open MPI refuses unless it is told twice.
_ROOT_IS_MEANT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


def equip(launch: Launch, job: ClassAd, terms: Terms, settings: Settings) -> Launch:
    """Before the launch is put in a container."""
    is_node = terms.attempt.node is not None
    asks = is_node or (has_any(job, _WISHES) and any(wishes_of(job)))
    command = job.string("Cmd", "")
    is_tool = command in PROGRAMS and not job.boolean("TransferExecutable", True)
    if not (asks or is_tool):
        return launch
    program, has_chirp = launch.program, asks and settings.has_chirp
    environment = program.environment | {
        _LIBEXEC: settings.libexec,
        "PATH": f"{settings.libexec}:{program.environment.get('PATH') or _USUAL_PATH}",
    }
    if has_chirp:
        environment["_CONDOR_CHIRP_CONFIG"] = f"{terms.sandbox}/{chirp.CONFIG_FILE}"
    if is_node:
        environment["_CONDOR_REMOTE_SPOOL_DIR"] = chirp.REMOTE_SPOOL
        if terms.account is None:
            environment = _ROOT_IS_MEANT | environment
    if is_tool:
        tool = f"{settings.libexec}/{command}"
        program = replace(program, executable=tool, arguments=[tool, *program.arguments[1:]])
    if has_chirp and terms.rules is not None:
        terms.rules = replace(terms.rules, never=[*terms.rules.never, chirp.CONFIG_FILE])
    return replace(launch, program=replace(program, environment=environment), has_chirp=has_chirp)


def mount_tools(launch: Launch, settings: Settings) -> Launch:
    """Afterwards."""
    container = launch.container
    if container is None or _LIBEXEC not in launch.program.environment:
        return launch
    tools = Mount(settings.libexec, settings.libexec, read_only=True, optional=True)
    return replace(launch, container=replace(container, mounts=(*container.mounts, tools)))
