"""What a job ad says about which files go where. The server and the worker both read it."""

import posixpath

from kuntur.classad import ClassAd
from kuntur.formats.transfer_lists import parse_remaps, split_file_list
from kuntur.model.transfers import OutputRules, Source

NO_FILE = "/dev/null"
STDOUT, STDERR = "_condor_stdout", "_condor_stderr"
JOB_AD, MACHINE_AD = ".job.ad", ".machine.ad"

_STREAMS = {"Out": STDOUT, "Err": STDERR}


def uses_transfer(job: ClassAd, slot: ClassAd) -> bool:
    wanted = job.string("ShouldTransferFiles", "IF_NEEDED").upper()
    if wanted != "IF_NEEDED":
        return wanted == "YES"
    domain = job.string("FileSystemDomain", None)
    return domain is None or domain.lower() != slot.string("FileSystemDomain", "").lower()


def submit_path(job: ClassAd, attribute: str) -> str:
    """Where the file that Cmd, In, Out or Err names is on the submit side."""
    return posixpath.join(job.string("Iwd", "/"), job.string(attribute, "") or NO_FILE)


def travels(job: ClassAd, attribute: str) -> bool:
    """Is the file of In, Out or Err transferred, given that the job uses transfer?"""
    return submit_path(job, attribute) != NO_FILE and job.boolean(f"Transfer{attribute}", True)


def stream_name(job: ClassAd, attribute: str) -> str:
    """The name of Out or Err in the sandbox. If both go to one file, they share one there too."""
    together = travels(job, "Out") and submit_path(job, "Out") == submit_path(job, "Err")
    return STDOUT if together else _STREAMS[attribute]


def sandbox_name(path: str, preserve_paths: bool) -> str:
    """What a listed file or folder is called on arrival. "" stands for a folder's contents."""
    tidy = posixpath.normpath(path)
    if preserve_paths and not tidy.startswith("/") and tidy.split("/")[0] != "..":
        return "" if tidy == "." else tidy
    name = posixpath.basename(path)
    return "" if name in (".", "..") else name


def stdin_name(job: ClassAd) -> str:
    return sandbox_name(job.string("In", ""), job.boolean("PreserveRelativePaths", False))


def executable_name(job: ClassAd) -> str | None:
    transferred = job.boolean("TransferExecutable", True)
    return posixpath.basename(job.string("Cmd", "")) if transferred else None


def input_sources(job: ClassAd) -> list[Source]:
    folder, preserve = job.string("Iwd", "/"), job.boolean("PreserveRelativePaths", False)
    # A container's image that is a folder is full of links, so it is used where it lies.
    is_folder = job.boolean("WantSandboxImage", False)
    image = job.string("ContainerImageFullPath", "") if is_folder else ""
    sources = [
        Source(posixpath.join(folder, path), sandbox_name(path, preserve))
        for path in dict.fromkeys(split_file_list(job.string("TransferInput", "")))
        if path != image
    ]
    if travels(job, "In"):
        sources.append(Source(submit_path(job, "In"), stdin_name(job)))
    if name := executable_name(job):
        # Last, so that it stays executable if the inputs list it too.
        sources.append(Source(submit_path(job, "Cmd"), name, executable=True))
    return sources


def output_rules(job: ClassAd, streams: list[str]) -> OutputRules:
    outputs, checkpoint = (
        job.string(name, None) for name in ("TransferOutput", "TransferCheckpoint")
    )
    return OutputRules(
        outputs=None if outputs is None else split_file_list(outputs),
        checkpoint=None if checkpoint is None else split_file_list(checkpoint),
        streams=streams,
        never=[JOB_AD, MACHINE_AD, STDOUT, STDERR, executable_name(job) or ""],
        preserve_paths=job.boolean("PreserveRelativePaths", False),
        max_bytes=size_limit(job, "MaxTransferOutputMB"),
    )


def check_submit_side(job: ClassAd) -> None:
    """Evaluate all that the server will, so that a runaway expression holds the job at once."""
    for name in ("TransferInput", "TransferOutputRemaps", "MaxTransferInputMB"):
        job.evaluate(name)


def size_limit(job: ClassAd, attribute: str) -> int | None:
    megabytes = job.integer(attribute, -1)
    return None if megabytes < 0 else megabytes * 2**20


class OutputTargets:
    """Where each name that comes out of a job's sandbox is to be written."""

    def __init__(self, job: ClassAd) -> None:
        self._folder = job.string("Iwd", "/")
        self._remaps = parse_remaps(job.string("TransferOutputRemaps", ""))
        self._streams = {
            name: job.string(attribute, "")
            for attribute, name in _STREAMS.items()
            if travels(job, attribute)
        }

    def __call__(self, name: str) -> str:
        return posixpath.join(self._folder, self._remapped(self._streams.get(name, name)))

    def _remapped(self, name: str) -> str:
        """A rule for a folder applies to all that is in it, unless a closer one does."""
        head, tail = name, ""
        while head not in ("", "/"):
            for key in (head, f"{head}/"):
                if key in self._remaps:
                    return NO_FILE if self._remaps[key] == NO_FILE else self._remaps[key] + tail
            head, last = posixpath.split(head)
            tail = f"/{last}{tail}"
        return name
