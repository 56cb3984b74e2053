"""Say why a container's program did not start, and whose fault that is."""

import errno
import os
import re
import time

from kuntur.model.jobs import HoldCode
from kuntur.model.tickets import Blame, Cause, Evidence, Who
from kuntur.protocol.containers import Container
from kuntur.starter.causes import PASSING_ERRORS, describe

_PASSING_WORDS = re.compile(
    r"no space left|quota exceeded|cannot allocate|temporarily unavailable|too many open"
    r"|had not started after|killed as it started|loop device",
    re.IGNORECASE,
)
_NO_SUCH_IMAGE = re.compile(
    r"manifest.unknown|name.unknown|not found|does not exist|unauthorized|access.*denied|denied:"
    r"|authentication required|invalid reference|must be lowercase|could not parse reference"
    r"|no matching manifest|no image found in|no child with platform",
    re.IGNORECASE,
)
_SEARCH_SECONDS = 20.0

CONTAINER_KILLED = Cause(
    Who.MACHINE,
    "The job's container was killed, and not by Kuntur",
    Blame.UNCLEAR,
    HoldCode.FailedToCreateProcess,
)
KEEPER_DIED = Cause(
    Who.MACHINE,
    "The process that kept the job's container died",
    Blame.UNCLEAR,
    HoldCode.FailedToCreateProcess,
)


def unusable_image(container: Container, error: OSError) -> Cause:
    name = container.image.name
    remedies = {
        errno.ENOENT: "Correct the image's path, or put the image there.",
        errno.EACCES: "Make the image and the folders above it readable, as with `chmod a+rX`.",
    }
    return Cause(
        Who.SETUP,
        f"Cannot read the container image '{name}': {describe(error)}",
        Blame.UNCLEAR if error.errno in PASSING_ERRORS else Blame.JOB,
        _hold_code(container),
        error.errno or 0,
        Evidence(operation="open", path=name, errno=error.errno),
        remedies.get(error.errno or 0, "Check the image's path."),
    )


def not_pulled(container: Container, words: str) -> Cause:
    reason = f"Cannot pull the container image '{container.image.name}': {words}"
    if _NO_SUCH_IMAGE.search(words):
        remedy = "Check the image's name and tag. For a private one, log in to its registry."
        return _cause(container, reason, Blame.JOB, "pull", remedy)
    remedy = "Check that this machine can reach the registry, then release the job."
    return _cause(container, reason, Blame.UNCLEAR, "pull", remedy)


def never_pulled(container: Container) -> Cause:
    reason = f"The container image '{container.image.name}' is not on this machine"
    return _cause(container, reason, Blame.JOB, "open", "Remove `docker_pull_policy = never`.")


def not_started(container: Container, words: str) -> Cause:
    """The runtime failed with this job's image, but runs our own."""
    image = container.image
    if image.location.startswith("/"):
        words = words.replace(image.location, image.name)
    reason = f"Cannot start a container from the image '{image.name}': {words}"
    if _PASSING_WORDS.search(words):
        return _cause(container, reason, Blame.UNCLEAR, "run", "")
    remedy = (
        f"{os.path.basename(container.runtime.program)} runs other images here. If this one is "
        "damaged or incomplete, build or copy it again; otherwise check what the job mounts."
    )
    if container.user is not None and "permission denied" in words.lower():
        remedy = (
            f"The container runs as {container.user.name}, not root. Build the image so that "
            "every account can enter its folders, `/` included."
        )
    return _cause(container, reason, Blame.JOB, "run", remedy)


def broken_runtime(container: Container, words: str) -> Cause:
    program = container.runtime.program
    return Cause(
        Who.SETUP,
        f"The container runtime {program} has stopped working: {words}",
        Blame.MACHINE,
        HoldCode.FailedToCreateProcess,
        evidence=Evidence(operation="run", path=program),
        remedy=f"The machine's owner should repair {program}, then run `kuntur reconfig`.",
    )


def not_prepared(error: OSError) -> Cause:
    place = f" at '{error.filename}'" if error.filename else ""
    return Cause(
        Who.SETUP,
        f"Failed to prepare for the job's container{place}: {describe(error)}",
        Blame.MACHINE,
        HoldCode.FailedToCreateProcess,
        error.errno or 0,
        Evidence(operation="create", path=error.filename, errno=error.errno),
        "The machine's owner should check that EXECUTE is writable and has room.",
    )


def not_executed(container: Container, path: str, error: OSError, advice: str) -> Cause:
    return Cause(
        Who.SETUP,
        f"Failed to execute '{path}' in the container image '{container.image.name}': "
        f"{describe(error)}{advice and '. '}{advice}",
        Blame.UNCLEAR if error.errno in PASSING_ERRORS - {errno.EIO} else Blame.JOB,
        HoldCode.FailedToCreateProcess,
        error.errno or 0,
        Evidence(operation="exec", path=path, errno=error.errno),
        f"{advice or 'Check that `executable` names a program that is in the image'}.",
    )


def nothing_to_run(container: Container) -> Cause:
    reason = f"The job has no executable, and its image '{container.image.name}' no entry point"
    remedy = "Add `executable = PROGRAM`."
    return Cause(Who.SETUP, reason, Blame.JOB, HoldCode.FailedToCreateProcess, remedy=remedy)


def damage(container: Container, root: str) -> Cause | None:
    """Damaged blocks in a mounted image show only when they are read, so read them."""
    elsewhere = {"/proc", "/sys", "/dev", "/tmp", "/var/tmp", *(m.target for m in container.mounts)}
    deadline = time.monotonic() + _SEARCH_SECONDS
    for folder, folders, names in os.walk(root):
        inside = folder.removeprefix(root)
        folders[:] = [name for name in folders if f"{inside}/{name}" not in elsewhere]
        for name in names:
            if time.monotonic() > deadline:
                return None
            if _is_damaged(f"{folder}/{name}"):
                reason = (
                    f"The container image '{container.image.name}' is damaged: reading "
                    f"{inside}/{name} in it gives {os.strerror(errno.EIO)} (errno {errno.EIO})"
                )
                remedy = "Build or copy the image again."
                return _cause(container, reason, Blame.JOB, "read", remedy)
    return None


def _is_damaged(path: str) -> bool:
    try:
        if os.path.isfile(path) and not os.path.islink(path):
            with open(path, "rb", buffering=0) as file:
                while file.read(2**20):
                    pass
    except OSError as error:
        return error.errno == errno.EIO
    return False


def _cause(container: Container, reason: str, blame: Blame, operation: str, remedy: str) -> Cause:
    runtime = container.runtime
    evidence = Evidence(
        values={"runtime": runtime.version}, operation=operation, path=container.image.name
    )
    return Cause(Who.SETUP, reason, blame, _hold_code(container), 0, evidence, remedy)


def _hold_code(container: Container) -> HoldCode:
    is_apptainer = container.runtime.kind == "apptainer"
    return HoldCode.SingularityTestFailed if is_apptainer else HoldCode.InvalidDockerImage
