"""What a job ad says about which files go where. The server and the worker both read it."""

import posixpath

from msgspec.structs import replace

from kuntur.classad import ClassAd
from kuntur.formats.transfer_lists import (
    parse_plugins,
    parse_remaps,
    split_file_list,
    url_file_name,
    url_scheme,
)
from kuntur.model.transfers import OutputRules, Source

NO_FILE = "/dev/null"
STDOUT, STDERR = "_condor_stdout", "_condor_stderr"
JOB_AD, MACHINE_AD = ".job.ad", ".machine.ad"
SHARED_STREAMS, SHARED_OUTPUTS = "NodeSharedStreams", "NodeSharedOutputs"  # see `node_files`

_STREAMS = {"Out": STDOUT, "Err": STDERR}
MAY_HOLD_URLS = ("TransferInput", "In", "Out", "Err", "OutputDestination", "TransferOutputRemaps")


def uses_transfer(job: ClassAd, slot: ClassAd) -> bool:
    wanted = job.string("ShouldTransferFiles", "IF_NEEDED").upper()
    if job.get("IsSpooled") is True or wanted == "YES":
        return True
    if wanted != "IF_NEEDED":
        return False
    if has_urls(job):
        return True
    domain = job.string("FileSystemDomain", None)
    return domain is None or domain.lower() != slot.string("FileSystemDomain", "").lower()


def has_urls(job: ClassAd) -> bool:
    return "://" in " ".join([job.string(name, "") for name in MAY_HOLD_URLS])


def submit_path(job: ClassAd, attribute: str) -> str:
    """Where the file that Cmd, In, Out or Err names is on the submit side."""
    return _located(job.string("Iwd", "/"), job.string(attribute, "") or NO_FILE)


def _located(folder: str, name: str) -> str:
    return name if name.startswith("/") or url_scheme(name) else posixpath.join(folder, name)


def travels(job: ClassAd, attribute: str) -> bool:
    """Is the file of In, Out or Err transferred, given that the job uses transfer?"""
    is_wanted = submit_path(job, attribute) != NO_FILE and job.boolean(f"Transfer{attribute}", True)
    return is_wanted and not is_shared(job, attribute)


def is_shared(job: ClassAd, attribute: str) -> bool:
    """Is this a node whose Out or Err stays in its sandbox, because another node has that file?"""
    return SHARED_STREAMS in job and attribute in job.string(SHARED_STREAMS, "").split(",")


def stream_name(job: ClassAd, attribute: str) -> str:
    """The name of Out or Err in the sandbox. If both go to one file, they share one there too."""
    together = travels(job, "Out") and submit_path(job, "Out") == submit_path(job, "Err")
    return STDOUT if together else _STREAMS[attribute]


def sandbox_name(path: str, preserve_paths: bool) -> str:
    """What a listed file or folder is called on arrival. "" stands for a folder's contents."""
    if url_scheme(path):
        return url_file_name(path)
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


def job_plugins(job: ClassAd) -> dict[str, str]:
    """The program that the job brings for each scheme, as the submit file has it."""
    return parse_plugins(job.string("TransferPlugins", ""))


def input_sources(job: ClassAd, *, with_image: bool = False) -> list[Source]:
    """What the server sends. An image that is a folder can be used where it lies, if shared."""
    return [
        source
        for source in _inputs(job)
        if not url_scheme(source.path) and (with_image or not source.is_image)
    ]


def input_urls(job: ClassAd) -> list[Source]:
    """What the worker fetches by itself. A URL has no mode, so the job's program is given one."""
    program = posixpath.normpath(job.string("Cmd", ""))
    return [
        replace(source, executable=True) if source.name == program else source
        for source in dict.fromkeys(_inputs(job))
        if url_scheme(source.path) and not (source.is_image and source.path.startswith("file:"))
    ]


def _inputs(job: ClassAd) -> list[Source]:
    folder, preserve = job.string("Iwd", "/"), job.boolean("PreserveRelativePaths", False)
    is_folder = job.boolean("WantSandboxImage", False)
    image = job.string("ContainerImageFullPath", "") if is_folder else ""
    sources = [
        Source(_located(folder, path), sandbox_name(path.rstrip("/"), preserve), is_image=True)
        if path == image
        else Source(_located(folder, path), sandbox_name(path, preserve))
        for path in dict.fromkeys(split_file_list(job.string("TransferInput", "")))
    ]
    if travels(job, "In"):
        sources.append(Source(submit_path(job, "In"), stdin_name(job)))
    # Programs come last, so that they stay executable if the inputs list them too.
    for path in dict.fromkeys(job_plugins(job).values()):
        sources.append(Source(posixpath.join(folder, path), posixpath.basename(path), True))
    if name := executable_name(job):
        sources.append(Source(submit_path(job, "Cmd"), name, executable=True))
    return sources


def output_rules(job: ClassAd, streams: list[str]) -> OutputRules:
    outputs, checkpoint = (
        job.string(name, None) for name in ("TransferOutput", "TransferCheckpoint")
    )
    return OutputRules(
        outputs=None if outputs is None else split_file_list(outputs),
        checkpoint=None if checkpoint is None else split_file_list(checkpoint),
        optional=split_file_list(job.string(SHARED_OUTPUTS, "")),
        streams=streams,
        never=_never_by_default(job),
        preserve_paths=job.boolean("PreserveRelativePaths", False),
        max_bytes=size_limit(job, "MaxTransferOutputMB"),
        url_job=job.to_wire() if has_urls(job) else None,
    )


def _never_by_default(job: ClassAd) -> list[str]:
    names = [JOB_AD, MACHINE_AD, STDOUT, STDERR, executable_name(job) or ""]
    for log in event_logs(job):
        name = posixpath.basename(log)
        if posixpath.normpath(OutputTargets(job)(name)) == posixpath.normpath(log):
            names.append(name)
    return names


def event_logs(job: ClassAd) -> list[str]:
    names = (job.string(attribute, "") for attribute in ("UserLog", "DAGManNodesLog"))
    return [posixpath.join(job.string("Iwd", "/"), name) for name in names if name]


def check_submit_side(job: ClassAd) -> None:
    """Evaluate all that the server will, so that a runaway expression holds the job at once."""
    for name in ("TransferInput", "TransferOutputRemaps", "MaxTransferInputMB", "TransferPlugins"):
        job.evaluate(name)


def size_limit(job: ClassAd, attribute: str) -> int | None:
    megabytes = job.integer(attribute, -1)
    return None if megabytes < 0 else megabytes * 2**20


class OutputTargets:
    """Where each name that comes out of a job's sandbox is to be written: a path, or a URL."""

    def __init__(self, job: ClassAd) -> None:
        self._folder = job.string("Iwd", "/")
        self._remaps = parse_remaps(job.string("TransferOutputRemaps", ""))
        destination = job.string("OutputDestination", "")
        self._destination = destination.removesuffix("/") if url_scheme(destination) else ""
        self._streams = {
            name: job.string(attribute, "")
            for attribute, name in _STREAMS.items()
            if travels(job, attribute)
        }

    def __call__(self, name: str) -> str:
        return "".join(self.url_of(name) or posixpath.join(self._folder, "".join(self._of(name))))

    def urls(self) -> list[str]:
        places = self._destination, *self._streams.values(), *self._remaps.values()
        return [place for place in places if url_scheme(place)]

    def url_of(self, name: str) -> tuple[str, str] | None:
        """The URL as the user wrote it, and what the file's name adds, which has no escapes."""
        written, added = self._of(name)
        return (written, added) if url_scheme(written + added) else None

    def _of(self, name: str) -> tuple[str, str]:
        stream = self._streams.get(name)
        if self._destination and (stream is None or stream.removesuffix("/") == self._destination):
            return self._destination, f"/{name}"
        return self._remapped(stream or name)

    def _remapped(self, name: str) -> tuple[str, str]:
        """A rule for a folder applies to all that is in it, unless a closer one does."""
        head, tail = name, ""
        while self._remaps and head.strip("/"):
            for key in (head, f"{head}/"):
                if key in self._remaps:
                    return self._remaps[key], "" if self._remaps[key] == NO_FILE else tail
            head, last = posixpath.split(head)
            tail = f"/{last}{tail}"
        return name, ""


class DeclaredFiles:
    """The names under which a job's worker may send files: as outputs, or as a checkpoint."""

    def __init__(self, job: ClassAd, *, checkpoint: bool) -> None:
        listed = job.string("TransferCheckpoint" if checkpoint else "TransferOutput", None)
        preserve = job.boolean("PreserveRelativePaths", False)
        self._has_list = listed is not None
        self._names = {sandbox_name(path, preserve) for path in split_file_list(listed or "")}
        self._streams = {name for attribute, name in _STREAMS.items() if travels(job, attribute)}
        self._never = set(_never_by_default(job))
        if (
            job.string("ShouldTransferFiles", "").upper() == "NO"
            and job.get("IsSpooled") is not True
        ):
            self._has_list, self._names, self._streams = True, set(), set()

    def names(self, name: str) -> bool:
        """Did the user ask for this very file?"""
        return name in self._names or name in self._streams

    def admits(self, name: str, *, is_folder: bool) -> bool:
        if name in self._streams:
            return not is_folder
        if not self._has_list:
            return not is_folder and "/" not in name and name not in self._never
        while name and name not in self._names:
            name = name.rpartition("/")[0]
        return name in self._names
