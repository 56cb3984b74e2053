"""Make jobs fit for a server that cannot reach their files, and gather the inputs to send it."""

import errno
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field

from kuntur.classad import ClassAd
from kuntur.client import receipts
from kuntur.errors import SubmitError
from kuntur.files import stream
from kuntur.formats import node_files, transfer_plan
from kuntur.formats.declared import declared_by
from kuntur.formats.transfer_lists import url_scheme
from kuntur.model.kinds import is_parallel, node_count
from kuntur.model.transfers import Source, TransferFailure
from kuntur.protocol.spooling import SAME_FILE, mirror_parts

_PATH_COMMANDS = {
    "Iwd": "initialdir",
    "In": "input",
    "Out": "output",
    "Err": "error",
    "UserLog": "log",
    "TransferInput": "transfer_input_files",
    "TransferOutput": "transfer_output_files",
    "TransferOutputRemaps": "transfer_output_remaps",
    "TransferPlugins": "transfer_plugins",
    "Cmd": "executable",
}


@dataclass(slots=True)
class _Input:
    path: str
    names: list[str] = field(default_factory=list)  # in the upload


class Cargo:
    """The inputs of one submission's clusters. It holds their names, and never their data."""

    def __init__(self) -> None:
        self.size = 0  # as the server will count them
        self.entries = 0
        self.digests: dict[int, set[bytes]] = {}
        self._files: dict[tuple[int, int], _Input] = {}  # by device and inode
        self._folders: dict[str, int] = {}  # their modes, by name
        self.has_logs = False
        self._cluster = 0
        self._nodes = range(0)  # of the last job, in a parallel cluster
        self._seen: set[str] = set()
        self._common_folder = ""
        self._chunks: Iterator[bytes] = iter(())

    def open_cluster(self, cluster: int, ad: ClassAd) -> None:
        self._cluster, self._seen, self._common_folder = cluster, set(), ""
        self.digests[cluster], self._nodes = set(), range(0)
        _use_transfer(ad)

    def base(self) -> str:
        """The folder that `kuntur fetch --into` replaces in the paths of the open cluster."""
        here = os.getcwd()
        is_inside = os.path.commonpath([here, self._common_folder]) == here
        return here if is_inside and here != "/" else self._common_folder

    def add(self, job: ClassAd) -> None:
        """Raises a SubmitError if the job cannot be spooled."""
        _use_transfer(job)
        _check(job)
        declared = declared_by(job)
        self.digests[self._cluster].add(receipts.digest(declared))
        self.has_logs |= bool(declared.logs)
        if not is_parallel(job):
            self._gather(job)
            return
        self._nodes = range(self._nodes.stop, self._nodes.stop + node_count(job))
        for node in node_files.as_each_node(job, self._nodes):
            self._gather(node)

    def seek(self, offset: int, /) -> None:
        """With `read`, it is the body of the upload."""
        self._chunks = stream.to_chunks(self._items())

    def read(self, size: int = -1, /) -> bytes:
        return next(self._chunks, b"")

    def _gather(self, job: ClassAd) -> None:
        folder = os.path.join("/", job.string("Iwd", "/"))
        if self._name(folder) not in self._folders:
            self._folders[self._name(folder)] = 0o755
            self.entries += 1
            tidy = os.path.normpath(folder)
            self._common_folder = os.path.commonpath([self._common_folder or tidy, tidy])
        for source in transfer_plan.input_sources(job):
            if source.path != transfer_plan.NO_FILE and url_scheme(source.path) is None:
                self._walk(source.path)

    def _name(self, path: str) -> str:
        return "/".join((str(self._cluster), *mirror_parts(path)))

    def _walk(self, top: str) -> None:
        """By the rules of a transfer, so that what would hold the job refuses the submit."""
        waiting = [top]
        while waiting:
            if (name := self._name(path := waiting.pop())) in self._seen:
                continue
            self._seen.add(name)
            try:
                status = os.stat(path)
                if stat.S_ISDIR(status.st_mode):
                    if path is not top and os.path.islink(path):
                        raise OSError(
                            errno.ELOOP, "a link to a folder is not followed inside a folder"
                        )
                    self._folders[name] = status.st_mode & 0o777
                    waiting += (os.path.join(path, each) for each in os.listdir(path))
                elif not stat.S_ISSOCK(status.st_mode):
                    self._add_file(path, name, status)
                self.entries += 1
            except (OSError, ValueError) as error:
                raise _unreadable(stream.failure("read", path, error, sending=True)) from None

    def _add_file(self, path: str, name: str, status: os.stat_result) -> None:
        names = self._files.setdefault((status.st_dev, status.st_ino), _Input(path)).names
        if not names or not names[-1].startswith(f"{self._cluster}/"):
            self.size += status.st_size
        names.append(name)

    def _items(self) -> Iterator[stream.Item]:
        for name, mode in self._folders.items():
            yield stream.Folder(name, mode)
        for each in self._files.values():
            for item in stream.read_sources([Source(each.path, each.names[0])]):
                if isinstance(item, TransferFailure):
                    raise _unreadable(item)
                yield item
            for name in each.names[1:]:
                yield stream.File(SAME_FILE + name, 0)


def _use_transfer(ad: ClassAd) -> None:
    """With no FileSystemDomain, no machine is chosen for sharing the submitter's files."""
    if ad.string("ShouldTransferFiles", "IF_NEEDED").upper() == "IF_NEEDED":
        ad["ShouldTransferFiles"] = "YES"
        ad.pop("FileSystemDomain", None)


def _check(job: ClassAd) -> None:
    if job.string("ShouldTransferFiles", "").upper() == "NO":
        raise SubmitError(
            "a spooled job cannot have `should_transfer_files = NO`",
            remedy="Set it to YES. For files that are on the machines already, give absolute "
            "paths in `arguments`, and set `transfer_executable = false`.",
        )
    for attribute, command in _PATH_COMMANDS.items():
        stays = attribute == "Cmd" and transfer_plan.executable_name(job) is None
        if not stays and "$$(" in job.string(attribute, ""):
            raise SubmitError(
                f"a spooled job cannot have a $$() macro in `{command}`",
                remedy="Its files are sent and checked before any machine is known. "
                "Name them with $() macros, or choose among them in the job's own script.",
            )
    image = job.string("ContainerImageFullPath", "")
    if job.boolean("WantSandboxImage", False) and image and url_scheme(image) is None:
        raise SubmitError(
            f"a spooled job's `container_image` cannot be a folder, as {image} is",
            remedy="Build a .sif file from it, or set `transfer_container = false` if the "
            "machines have that folder.",
        )


def _unreadable(failure: TransferFailure) -> SubmitError:
    return SubmitError(
        f"cannot spool the input {failure.path}: {failure.message}",
        remedy="Every input must be there and readable when the job is submitted.",
    )
