"""What only a parallel job needs: its launcher's program, and checks of what a gang cannot do."""

import os
import re

from kuntur.classad import UNDEFINED, ClassAd, Expr, unparse
from kuntur.formats import arguments
from kuntur.formats.submit import values
from kuntur.formats.submit.declare import Command
from kuntur.formats.submit.draft import JobDraft
from kuntur.formats.submit.spelling import suggestion
from kuntur.formats.submit.topics import program, scheduling, streams, transfer
from kuntur.formats.transfer_lists import split_file_list
from kuntur.formats.transfer_plan import sandbox_name
from kuntur.formats.words import shortened
from kuntur.model.jobs import MAX_NODES, NODE_PLACEHOLDER, Universe

_POLICY = "ParallelShutdownPolicy"
_POLICIES = ("WAIT_FOR_NODE0", "WAIT_FOR_ALL")
_INSTALLED = ("/bin/", "/sbin/", "/usr/", "/opt/", "/cvmfs/", "/nix/")
_CRON = re.compile(r"cron_?(minute|hour|day_?of_?(month|week)|month)", re.IGNORECASE)
_CHECKPOINTS = "Remove it, and have the program keep its own checkpoints on a shared file system."
_MATCHED_BY = ("Requirements", "Rank")


def add_launched_programs(job: JobDraft) -> None:
    """Those that `kuntur-mpirun` is to start travel with the job, as an executable would."""
    if job.string("Cmd") != program.LAUNCHER or job.get("TransferExecutable") is not False:
        return
    if not program.is_gang(job):
        raise job.error(
            program.EXECUTABLE,
            f"{program.LAUNCHER} starts the ranks of a parallel job, and this job is not one",
            "Add `universe = parallel` and `machine_count = NUMBER`.",
        )
    from kuntur.tools.mpi import command_line  # few jobs need it

    try:
        line = command_line.read(arguments.parse_arguments(job.text(program.ARGUMENTS) or ""))
    except command_line.LaunchError as error:
        cause, _, remedy = str(error).rpartition(". ")
        raise job.error(program.ARGUMENTS, f"for {program.LAUNCHER}, {cause}", remedy) from None
    if job.get("ShouldTransferFiles") == "NO" or not program.transfers_executable(job):
        return
    listed = split_file_list(job.string("TransferInput"))
    for name in dict.fromkeys(each.words[0] for each in line.programs):
        if _must_travel(job, name, listed):
            listed.append(name.removeprefix("./"))
            job.set("TransferInput", ",".join(listed))


def _must_travel(job: JobDraft, name: str, listed: list[str]) -> bool:
    if "$$(" in name or name.startswith(_INSTALLED):
        return False
    preserve = job.get("PreserveRelativePaths") is True
    arriving = {sandbox_name(each, preserve) for each in listed}
    tidy = os.path.normpath(name)
    if not arriving.isdisjoint([tidy, os.path.basename(tidy), tidy.partition("/")[0] or tidy]):
        return False
    paths = job.for_each_node(values.absolute(job.string("Iwd"), name))
    missing = next((path for path in paths if not os.path.isfile(path)), None)
    if missing is None and "," in name:
        cause = f"the program {name} cannot be transferred, since its name has a comma"
        raise job.error(program.ARGUMENTS, cause, "Rename it.")
    if missing is not None and "/" in name and not name.startswith("/") and "" not in arriving:
        job.report_file(
            program.ARGUMENTS,
            f"the MPI program {job.shown('/', missing)} does not exist",
            "The job fails if it starts without it.",
            "Build it first, or change `arguments`.",
        )
    return missing is None


def check_gang(job: JobDraft) -> None:
    """The last step, after which `job.first_node` is the next job's."""
    if job.cluster is not None and program.is_gang(job) != _is_gang(job.cluster):
        raise job.error(
            program.WANT_PARALLEL,
            "a cluster cannot hold both parallel jobs and others",
            "Submit the parallel job from a file of its own.",
        )
    if not program.is_gang(job):
        return
    job.layer.differs_by_job = True
    _refuse_what_cannot_apply(job)
    _check_policy(job)
    _warn_of_shared_streams(job)
    job.first_node += job.node_count
    if job.first_node > MAX_NODES:
        raise job.error(
            program.MACHINE_COUNT,
            f"the job has more nodes than the limit of {MAX_NODES:,}",
            "Use fewer, each with more `request_cpus`. All queue statements count together.",
        )


def _is_gang(cluster: ClassAd) -> bool:
    is_wanted = cluster.get("WantParallelScheduling") is True
    return is_wanted or cluster.get("JobUniverse") == Universe.PARALLEL


def _refuse_what_cannot_apply(job: JobDraft) -> None:
    for command in (scheduling.MAX_MATERIALIZE, scheduling.MAX_IDLE):
        if job.text(command):
            cause = f"`{command.name}` cannot apply to a parallel job, whose nodes start together"
            raise job.error(command, cause, "Remove it.")
    if job.has("SuccessCheckpointExitCode"):
        cause = "`checkpoint_exit_code` cannot apply to a parallel job"
        raise job.error(Command("checkpoint_exit_code"), cause, _CHECKPOINTS)
    if job.get("WhenToTransferOutput") == "ON_EXIT_OR_EVICT":
        # Too many MPI jobs say this, out of habit, for it to be refused.
        text = "ON_EXIT_OR_EVICT acts as ON_EXIT: a parallel job keeps no files between attempts."
        job.warn(transfer.WHEN_TO_TRANSFER, text)
        if not job.setting.dry_run:
            job.set("WhenToTransferOutput", "ON_EXIT")
    for name in job.defined_names:
        if _CRON.fullmatch(name) and job.text(Command(name)):
            cause = f"`{name}` cannot apply to a parallel job"
            raise job.error(Command(name), cause, "Remove it. For one start, use `deferral_time`.")
    for name in _MATCHED_BY:
        value = job.get(name)
        if isinstance(value, Expr) and NODE_PLACEHOLDER in unparse(value):
            raise job.error(
                Command(name.lower()),
                f"`{name.lower()}` cannot use $(Node), since it chooses the nodes' machines",
                "Give each kind of node a queue statement of its own.",
            )


def _check_policy(job: JobDraft) -> None:
    if job.get(_POLICY) in (None, UNDEFINED):
        return
    command, value = Command(f"MY.{_POLICY}"), job.evaluate(_POLICY)
    if isinstance(value, str) and value.upper() in _POLICIES:
        return
    written = job.get(_POLICY)
    text = value if isinstance(value, str) else unparse(written) if written is not None else ""
    is_unquoted = text.upper() in _POLICIES
    remedy = f'Put it in double quotes: "{text}".' if is_unquoted else suggestion(text, _POLICIES)
    raise job.error(command, f"`+{_POLICY}` cannot be `{shortened(text)}`", remedy)


def _warn_of_shared_streams(job: JobDraft) -> None:
    """Under mpirun all ranks write to node 0's, so one file is what the user means."""
    name = os.path.basename(job.string("Cmd"))
    if job.node_count < 2 or name in (program.LAUNCHER, "openmpiscript"):
        return
    for stream in (streams.STDOUT, streams.STDERR):
        name = job.string(stream.attribute)
        path = values.absolute(job.string("Iwd"), name)
        if NODE_PLACEHOLDER not in path and "$$(" not in path and not path.startswith("/dev/"):
            job.warn(
                stream.file,
                f"all nodes name {name}, so it gets only the first node's {stream.file.name}. "
                f"To keep each node's, write `{stream.file.name} = {name}.$(Node)`.",
            )
