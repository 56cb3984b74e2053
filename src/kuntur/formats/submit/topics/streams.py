"""A job's standard input, output and error, and its event log."""

import os
from dataclasses import dataclass

from kuntur.formats.submit import values
from kuntur.formats.submit.declare import NO_EFFECT, Command, Kind, Topic
from kuntur.formats.submit.draft import JobDraft
from kuntur.formats.submit.file_checks import folder_remedy
from kuntur.formats.transfer_lists import url_scheme
from kuntur.formats.transfer_plan import NO_FILE
from kuntur.model.jobs import NODE_PLACEHOLDER

TOPIC = Topic("Input, output and the event log")
add = TOPIC.add


@dataclass(frozen=True, slots=True)
class Stream:
    attribute: str
    file: Command
    transfer: Command
    stream: Command

    def set(self, job: JobDraft) -> None:
        job.set(self.attribute, job.text(self.file) or NO_FILE)

    def set_transfer(self, job: JobDraft) -> None:
        transferred = job.boolean(self.transfer, True)
        streamed = job.boolean(self.stream, False)
        if transferred and job.aspect(self.attribute, NO_FILE.__ne__):
            job.set(self.stream.attribute, streamed)
        else:
            job.set(self.transfer.attribute, False)


STDIN = Stream(
    "In",
    add("input", "The file that the job reads as its standard input.", aliases="stdin"),
    add("transfer_input", "False if that file is on the machine.", "TransferIn"),
    add("stream_input", "Read that file while the job runs.", "StreamIn", limitation=NO_EFFECT),
)
STDOUT = Stream(
    "Out",
    add("output", "The file for the job's standard output.", aliases="stdout"),
    add("transfer_output", "False to leave that file on the machine.", "TransferOut"),
    add("stream_output", "Bring standard output back while the job runs.", "StreamOut"),
)
STDERR = Stream(
    "Err",
    add("error", "The file for the job's standard error.", aliases="stderr"),
    add("transfer_error", "False to leave that file on the machine.", "TransferErr"),
    add("stream_error", "Bring standard error back while the job runs.", "StreamErr"),
)
LOG = add("log", "The job event log.", "UserLog", Kind.PATH)
add("log_xml", "Write that log as XML.", "UserLogUseXML", Kind.BOOLEAN)
add("dagman_log", "A second event log, for a workflow.", "DAGManNodesLog", Kind.PATH)
add("submit_event_notes", "A line for the submit event.", "SubmitEventNotes", Kind.TEXT)
add("submit_event_user_notes", "A second such line.", "SubmitEventUserNotes", Kind.TEXT)
add(
    "job_ad_information_attrs",
    "Attributes to log after each event.",
    "JobAdInformationAttrs",
    Kind.TEXT,
)
add(
    "ulog_execute_attrs",
    "Machine attributes for the execute event.",
    "UserLogExecuteEventAttrs",
    Kind.TEXT,
    limitation=NO_EFFECT,
)


def is_checkable(name: str) -> bool:
    """Whether a name is a path whose spelling is known before the job starts."""
    return "$$(" not in name and url_scheme(name) is None


def check_stdin(job: JobDraft) -> None:
    if job.has("StreamIn"):
        check_input(job, STDIN.file, job.string("In"))


def check_input(job: JobDraft, command: Command, name: str) -> None:
    if not is_checkable(name):
        return
    path = values.absolute(job.string("Iwd"), name)
    for own in job.for_each_node(path):
        if problem := job.files.input_problem(own):
            job.report_file(
                command,
                f"cannot read the input {name if own == path else job.shown('/', own)}: "
                f"it {problem}",
                "A job is held if it starts without its input.",
                f"Put the file there, or change `{command.name}`.",
            )
            return


def check_stdout(job: JobDraft) -> None:
    _check_output(job, STDOUT)


def check_stderr(job: JobDraft) -> None:
    _check_output(job, STDERR)


def _check_output(job: JobDraft, stream: Stream) -> None:
    streamed = job.get(stream.stream.attribute)
    # The transfer at a job's end makes any folders that it needs.
    if streamed is None or (not streamed and job.get("ShouldTransferFiles") == "YES"):
        return
    if not job.has("OutputDestination"):
        name = job.aspect(stream.attribute, _folder_of)
        if job.cluster is None or NODE_PLACEHOLDER in name:
            name = job.string(stream.attribute)
        outcome = "A job is held if it cannot open that file."
        for folder, own in _as_each_node(job, name):
            _check_writable(job, stream.file, folder, own, outcome)


def _folder_of(name: object) -> str:
    """With its final slash. Only of a cluster's first job is the file itself checked."""
    return name[: name.rfind("/") + 1] if isinstance(name, str) else ""


def _as_each_node(job: JobDraft, name: str) -> list[tuple[str, str]]:
    """The initial folder, and the name."""
    folder = job.string("Iwd")
    if NODE_PLACEHOLDER not in folder and NODE_PLACEHOLDER not in name:
        return [(folder, name)]
    pairs = (each.partition("\0") for each in job.for_each_node(f"{folder}\0{name}"))
    return [(own_folder, own) for own_folder, _, own in pairs]


def check_log(job: JobDraft) -> None:
    if name := job.text(LOG):
        folder, name = (each.replace(NODE_PLACEHOLDER, "0") for each in (job.string("Iwd"), name))
        outcome = "Until it can be, events are lost and waiting jobs are held."
        _check_writable(job, LOG, folder, name, outcome)


def _check_writable(
    job: JobDraft, command: Command, initial_folder: str, name: str, outcome: str
) -> None:
    folder = os.path.dirname(name)
    problem = job.files.output_folder_problem(initial_folder, folder)
    if problem and is_checkable(folder):
        remedy = folder_remedy(job.shown(initial_folder, folder), problem, command.name)
        cause = f"cannot write the {command.name} file: the folder {folder or '.'} {problem}"
        job.report_file(command, cause, outcome, remedy)
    elif job.cluster is None and os.path.isdir(values.absolute(initial_folder, name)):
        cause = f"cannot write the {command.name} file: {name} is a folder"
        job.report_file(command, cause, outcome, f"Name a file in `{command.name}`.")
