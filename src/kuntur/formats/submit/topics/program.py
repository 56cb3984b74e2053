"""What a job runs, in which universe and folder, with which arguments and environment."""

import os
import re
from fnmatch import fnmatchcase

from kuntur.errors import SubmitError
from kuntur.formats import arguments, environment
from kuntur.formats.arguments import QuotingError
from kuntur.formats.config import knobs
from kuntur.formats.submit import values
from kuntur.formats.submit.declare import NO_EFFECT, Command, Kind, Topic
from kuntur.formats.submit.draft import JobDraft
from kuntur.formats.submit.file_checks import Problem, folder_remedy
from kuntur.formats.submit.spelling import closest, suggestion
from kuntur.formats.words import shortened
from kuntur.model.jobs import NODE_PLACEHOLDER, Universe

TOPIC = Topic("The program")
add = TOPIC.add

EXECUTABLE = add(
    "executable", "The program, from the folder you submit in; or `kuntur-mpirun`.", "Cmd"
)
SHELL = add("shell", "A command line for `/bin/sh -c`, in place of `executable` and `arguments`.")
ARGUMENTS = add(
    "arguments", "The program's arguments.", "Args", aliases="arguments2", needs="without `shell`"
)
ENVIRONMENT = add("environment", "Variables for the job.", aliases="environment2")
ENV = add("env", "Like `environment`, but unquoted text is stored in the old attribute, `Env`.")
GETENV = add(
    "getenv",
    "Copy your variables: `true`, or patterns like `PATH, MY_*, !MY_KEY`.",
    aliases="get_env",
)
UNIVERSE = add(
    "universe", "vanilla, local, scheduler, parallel, container or docker.", "JobUniverse"
)
INITIALDIR = add(
    "initialdir",
    "The folder that the job's other paths are relative to.",
    "Iwd",
    aliases="initial_dir job_iwd",
)
TRANSFER_EXECUTABLE = add(
    "transfer_executable", "False if the program is already on the machine.", "TransferExecutable"
)
MACHINE_COUNT = add(
    "machine_count",
    "How many nodes each job of the queue statement has. Requests are for each node.",
    "MachineCount",
    aliases="node_count NodeCount",
    needs="in the parallel universe (for cores, use `request_cpus`)",
)
WANT_PARALLEL = add("WantParallelScheduling", "Schedule a vanilla job like a parallel one.")
add("run_as_owner", "False to run as a guest in a shared pool.", "RunAsOwner", Kind.BOOLEAN)
add("want_io_proxy", "Let the job use Chirp's file commands.", "WantIOProxy", Kind.BOOLEAN)
add("noop_job", "If true, the job completes without running.", "IsNoopJob", Kind.EXPRESSION)
add("noop_job_exit_code", "The exit code of such a job.", "NoopJobExitCode", Kind.EXPRESSION)
add(
    "noop_job_exit_signal", "The signal that ends such a job.", "NoopJobExitSignal", Kind.EXPRESSION
)
add(
    "remote_initialdir",
    "The job's working folder on the machine.",
    "RemoteIwd",
    Kind.TEXT,
    limitation=NO_EFFECT,
)

LAUNCHER = "kuntur-mpirun"
_PLAIN_ARGUMENTS = re.compile(r"""("?)([^\s'"]++(?: [^\s'"]++)*+)\1""")


_UNIVERSES = {
    **{member.name.lower(): member for member in Universe},
    "docker": Universe.VANILLA,
    "container": Universe.VANILLA,
}
_NUMBERED = {"1": "standard", "8": "mpi", "9": "grid", "10": "java", "13": "vm"} | {
    str(member.value): member.name.lower() for member in Universe
}
_REFUSED = {
    "grid": "Submit to the other system directly, or use `universe = vanilla`.",
    "globus": "Submit to the other system directly, or use `universe = vanilla`.",
    "vm": "Use `universe = container` to give the job a system of its own.",
    "java": "Use `universe = vanilla`, with java as the executable and the class as an argument.",
    "standard": "Use `universe = vanilla`, with `checkpoint_exit_code` for checkpoints.",
    "mpi": "Use `universe = parallel`.",
}


def universe_name(job: JobDraft) -> str:
    written = job.text(UNIVERSE) or job.config[knobs.DEFAULT_UNIVERSE] or "vanilla"
    name = written.strip().lower()
    name = _NUMBERED.get(name, name)
    if name in _REFUSED:
        raise job.error(UNIVERSE, f"Kuntur cannot run the {name} universe", _REFUSED[name])
    if name not in _UNIVERSES:
        raise job.error(
            UNIVERSE,
            f"there is no universe called `{shortened(written)}`",
            suggestion(name, _UNIVERSES),
        )
    return name


def universe_problem(number: object) -> Problem | None:
    """For an ad that came ready-made."""
    name = _NUMBERED.get(str(number), f"number {number}")
    if name in _UNIVERSES:
        return None
    remedy = _REFUSED.get(name, "Use `universe = vanilla`.")
    return Problem(f"Kuntur cannot run the {name} universe", remedy)


def universe(job: JobDraft) -> Universe:
    """A cluster has one universe: its first job's."""
    number = job.cluster.get("JobUniverse") if job.cluster is not None else None
    pinned = next((member for member in Universe if member.value == number), None)
    return pinned or _UNIVERSES[universe_name(job)]


def set_universe(job: JobDraft) -> None:
    chosen = universe(job)
    written = _UNIVERSES[universe_name(job)]
    if written is not chosen and Universe.PARALLEL in (written, chosen):
        cause = "a cluster cannot hold both parallel jobs and others"
        raise job.error(UNIVERSE, cause, "Submit the parallel job from a file of its own.")
    if written is not chosen:
        job.warn(
            UNIVERSE,
            f"the jobs stay in the {chosen.name.lower()} universe, like the first of their cluster."
            " Submit them from a file of their own.",
        )
    job.set("JobUniverse", chosen.value)
    if chosen is Universe.PARALLEL:
        job.set_node(NODE_PLACEHOLDER)


def set_initial_folder(job: JobDraft) -> None:
    written = job.text(INITIALDIR)
    folder = values.absolute(job.setting.cwd, written) if written else job.setting.cwd
    for name in job.for_each_node(written or folder):
        if problem := job.files.folder_problem(values.absolute(job.setting.cwd, name)):
            raise job.error(
                INITIALDIR,
                f"cannot start jobs in {name}: the folder {problem}",
                folder_remedy(name, problem, "initialdir"),
            )
    job.set("Iwd", folder)


def set_executable(job: JobDraft) -> None:
    if job.text(SHELL):
        if job.text(EXECUTABLE):
            job.warn(EXECUTABLE, "`executable` has no effect, because `shell` is set.")
        job.set("Cmd", "/bin/sh")
        job.set("TransferExecutable", False)
        return
    name = job.text(EXECUTABLE)
    if name is None and not (job.has("WantDocker") or job.has("WantContainer")):
        raise _no_executable(job)
    _refuse_ssh_script(job, name or "")
    if name is not None and _is_launcher(job, name):
        job.set("Cmd", LAUNCHER)
        job.set("TransferExecutable", False)
        return
    if name is None or not transfers_executable(job):
        job.set("Cmd", name or "")
        job.set("TransferExecutable", False)
        return
    job.set("Cmd", values.absolute(job.setting.cwd, name))
    for own in job.for_each_node(name) if "$$" not in name else ():
        if problem := job.files.executable_problem(values.absolute(job.setting.cwd, own), own):
            if not job.files.only_warns:
                raise job.error(EXECUTABLE, problem.cause, problem.remedy)
            job.warn(EXECUTABLE, f"{problem.cause}. {problem.remedy}")


def _is_launcher(job: JobDraft, name: str) -> bool:
    """Each worker has its own, which a copy from this machine's LIBEXEC could not replace."""
    if os.path.basename(name) != LAUNCHER:
        return False
    folder = os.path.dirname(values.absolute(job.setting.cwd, name))
    is_ours = os.path.isdir(f"{folder}/kuntur_tools")
    if name == LAUNCHER and not is_ours and os.path.exists(f"{folder}/{name}"):
        job.warn(EXECUTABLE, f"this is Kuntur's own {name}. For the file here, write `./{name}`.")
    return name == LAUNCHER or is_ours


def _no_executable(job: JobDraft) -> SubmitError:
    slip = closest(EXECUTABLE.name, job.defined_names)
    if slip and slip.lower() != EXECUTABLE.name:
        cause = f"the job has no executable: `{slip}` is not a submit command"
        return job.error(Command(slip), cause, "Did you mean `executable`?")
    remedy = "Add `executable = PROGRAM` or `shell = COMMAND LINE` above the queue statement."
    return job.error(EXECUTABLE, "the job has no executable", remedy)


def transfers_executable(job: JobDraft) -> bool:
    # HTCondor looks only at the first letter, so `no` and `0` mean true.
    text = (job.text(TRANSFER_EXECUTABLE) or "true").strip().lower()
    if not text.startswith(("f", "t", "y", "1")):
        job.warn(TRANSFER_EXECUTABLE, f"`{text}` is taken as true here. Write `true` or `false`.")
    return not text.startswith("f")


def set_executable_size(job: JobDraft) -> None:
    """As in HTCondor, only the first job of a cluster is measured."""
    if job.cluster is not None:
        job.set("ExecutableSize", job.cluster["ExecutableSize"])
        return
    name = job.string("Cmd")
    kib = job.files.size_kib(values.absolute(job.string("Iwd"), name)) if name else 0
    job.set("ExecutableSize", kib)


def set_arguments(job: JobDraft) -> None:
    if shell := job.text(SHELL):
        job.set("Arguments", arguments.join_new(["-c", shell]))
        return
    text = job.text(ARGUMENTS)
    if text is None:
        job.set("Arguments", "")
        return
    if plain := _PLAIN_ARGUMENTS.fullmatch(text):  # as most are, which need no parsing
        job.set("Arguments" if plain[1] else "Args", plain[2])
        return
    try:
        words = arguments.parse_arguments(text)
    except QuotingError as error:
        raise job.error(ARGUMENTS, f"in `arguments`, {error.cause}", error.remedy) from None
    if arguments.is_new_style(text):
        job.set("Arguments", arguments.join_new(words))
    else:
        job.set("Args", " ".join(words))


def set_environment(job: JobDraft) -> None:
    command = ENVIRONMENT if job.text(ENVIRONMENT) else ENV
    text = job.text(command) or ""
    variables: environment.Variables = {**_copied_variables(job)}
    try:
        # As in HTCondor, later jobs add to the variables of their cluster's first.
        if job.cluster is not None:
            variables |= environment.job_environment(job.cluster)
        variables |= environment.parse_environment(text)
    except QuotingError as error:
        raise job.error(command, f"in `{command.name}`, {error.cause}", error.remedy) from None
    wants_old = command is ENV and text and not arguments.is_new_style(text)
    old = environment.format_old(variables) if wants_old else None
    if old is None:
        job.set("Environment", environment.format_new(variables))
    else:
        job.set("Env", old)
        job.set("EnvDelim", ";")


def _copied_variables(job: JobDraft) -> dict[str, str]:
    text = job.text(GETENV)
    wanted = values.boolean(text) if text else False
    if text is None or wanted is False:
        return {}
    if wanted and not job.config[knobs.SUBMIT_ALLOW_GETENV]:
        raise job.error(
            GETENV,
            "this pool does not allow `getenv = true` (SUBMIT_ALLOW_GETENV is false)",
            "Name the variables that the job needs: `getenv = PATH, HOME`.",
        )
    if text.strip().lower() in ("yes", "on"):
        job.warn(GETENV, f"`getenv = {text}` copies only a variable of that name. Write `true`.")
    patterns = [] if wanted else re.findall(r"[^,;\s]+", text.lower())
    kept = [pattern for pattern in patterns if not pattern.startswith("!")] or ["*"]
    dropped = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
    return {
        name: value
        for name, value in job.setting.environ.items()
        if "\n" not in value and _matches(name, kept) and not _matches(name, dropped)
    }


def _matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(name.lower(), pattern) for pattern in patterns)


def is_gang(job: JobDraft) -> bool:
    return job.get("JobUniverse") == Universe.PARALLEL or job.get("WantParallelScheduling") is True


def _refuse_ssh_script(job: JobDraft, name: str) -> None:
    """Before the file is looked for, since whoever leaves HTCondor may no longer have it."""
    if re.fullmatch(r"mp[12]script(\.sh)?", script := os.path.basename(name)) and is_gang(job):
        cause = f"Kuntur does not run {script}, which starts ranks through sshd or mpd"
        remedy = f"Write `executable = {LAUNCHER}`, and keep the program in `arguments`."
        if not job.setting.dry_run:
            raise job.error(EXECUTABLE, cause, remedy)
        job.warn(EXECUTABLE, f"{cause}. {remedy}")


def set_parallel(job: JobDraft) -> None:
    is_parallel = universe(job) is Universe.PARALLEL
    wants_parallel = job.boolean(WANT_PARALLEL, False)
    if wants_parallel:
        job.set("WantParallelScheduling", True)
    nodes = job.integer(MACHINE_COUNT, minimum=1) if is_parallel or wants_parallel else 1
    if nodes is None:
        raise job.error(
            UNIVERSE, "a parallel job needs a number of nodes", "Add `machine_count = NUMBER`."
        )
    job.set("MinHosts", nodes)
    job.set("MaxHosts", nodes)
    if is_parallel or wants_parallel:
        job.set("RequestCpus", 1)
    if is_parallel:
        job.set("WantIOProxy", True)
        job.set("JobRequiresSandbox", True)
