"""Jobs that run in a container."""

import os
from typing import Literal

from kuntur.formats.config import knobs
from kuntur.formats.submit import values
from kuntur.formats.submit.declare import NO_EFFECT, Command, Kind, Topic
from kuntur.formats.submit.draft import JobDraft
from kuntur.formats.submit.topics.program import UNIVERSE, universe, universe_name
from kuntur.model.jobs import Universe

TOPIC = Topic("Containers")
add = TOPIC.add

_NEEDS = "outside the scheduler universe"
CONTAINER_IMAGE = add(
    "container_image",
    "A `.sif` file or its URL, a folder, or a `docker://` or `oras://` name.",
    "ContainerImage",
    needs=_NEEDS,
)
DOCKER_IMAGE = add("docker_image", "An image in a registry.", "DockerImage", needs=_NEEDS)
SERVICE_NAMES = add(
    "container_service_names",
    "Services to expose. Each needs a `NAME_container_port`.",
    "ContainerServiceNames",
    needs="in a container",
    limitation=NO_EFFECT,
)
add(
    "transfer_container", "False if the image is on the machine.", "TransferContainer", Kind.BOOLEAN
)
add("container_target_dir", "Where the sandbox is mounted.", "ContainerTargetDir", Kind.LABEL)
add("docker_network_type", "`host`, `none` or a named network.", "DockerNetworkType", Kind.TEXT)
add(
    "docker_pull_policy",
    "`always`, `missing` (the default) or `never`.",
    "DockerPullPolicy",
    Kind.TEXT,
)
add(
    "docker_override_entrypoint",
    "Run the executable in place of the image's entry point.",
    "DockerOverrideEntrypoint",
    Kind.BOOLEAN,
)
add(
    "container_is_common",
    "Send the image once for all of a machine's jobs, as Kuntur always does.",
    "ContainerIsCommon",
    Kind.BOOLEAN,
)

_NEVER_TRANSFERRED = ("docker://", "oras://")
_UNKNOWN_SOURCES = ("instance://", "library://", "shub://")


def container_style(job: JobDraft) -> Literal["docker", "container"] | None:
    name = universe_name(job)
    if name == "docker":
        return "docker"
    if universe(job) not in (Universe.VANILLA, Universe.PARALLEL, Universe.LOCAL):
        return None
    has_image = job.text(CONTAINER_IMAGE) or job.text(DOCKER_IMAGE)
    return "container" if has_image or name == "container" else None


def image_capability(image: str) -> tuple[str, str]:
    """The job attribute that asks for this kind of image, and the machine's that offers it."""
    if image.startswith("docker:"):
        return "WantDockerImage", "HasDockerURL"
    if image.endswith(".sif"):
        return "WantSIF", "HasSIF"
    return "WantSandboxImage", "HasSandboxImage"


def set_image(job: JobDraft) -> None:
    style = container_style(job)
    if style is None:
        _refuse_image(job)
        return
    image = values.unquoted(job.text(CONTAINER_IMAGE) or "")
    docker_image = values.unquoted(job.text(DOCKER_IMAGE) or "")
    _check_images(job, style, image, docker_image)
    job.set("WantDocker" if style == "docker" else "WantContainer", True)
    if image:
        job.set("ContainerImage", image)
        job.set(image_capability(image)[0], True)
    else:
        job.set("DockerImage", docker_image)
        if style == "container":
            job.set("WantDockerImage", True)
    _set_services(job)


def _refuse_image(job: JobDraft) -> None:
    """HTCondor would run the job outside its container."""
    for command in (CONTAINER_IMAGE, DOCKER_IMAGE):
        if job.text(command):
            cause = f"the {universe_name(job)} universe takes no `{command.name}`"
            raise job.error(command, cause, "Remove it, or use `universe = container`.")


def _check_images(job: JobDraft, style: str, image: str, docker_image: str) -> None:
    if image and docker_image:
        cause = "the job has both a `container_image` and a `docker_image`"
        raise job.error(CONTAINER_IMAGE, cause, "Remove one of them.")
    if image and style == "docker":
        cause = "the docker universe takes no `container_image`"
        raise job.error(CONTAINER_IMAGE, cause, "Use `docker_image`, or `universe = container`.")
    if not image and not docker_image:
        raise job.error(UNIVERSE, f"a {style} job needs an image", f"Add `{style}_image = IMAGE`.")
    if image.startswith(_UNKNOWN_SOURCES):
        raise job.error(
            CONTAINER_IMAGE,
            f"images cannot come from {image.partition(':')[0]}://",
            "Pull the image into a .sif file, and name that file.",
        )


def _set_services(job: JobDraft) -> None:
    names = job.text(SERVICE_NAMES)
    if names is None:
        return
    job.set("ContainerServiceNames", names)
    for name in values.words(names):
        port = job.integer(Command(f"{name}_container_port"))
        if port is None or not 0 <= port <= 65535:
            raise job.error(
                SERVICE_NAMES,
                f"the service `{name}` has no port from 0 to 65535",
                f"Add `{name}_container_port = PORT`.",
            )
        job.set(f"{name}_ContainerPort", port)


def image_to_transfer(job: JobDraft) -> str | None:
    """Record where the image comes from. Gives its path if it travels with the input files."""
    if not job.has("WantContainer"):
        return None
    image = job.string("ContainerImage")
    shared = job.config[knobs.CONTAINER_SHARED_FS]
    if job.get("TransferContainer") is False or image.startswith(shared):
        job.set("ContainerImageSource", "local")
        return None
    if not image:
        return None
    job.set("ContainerImageSource", image.partition(":")[0] if ":" in image else "cedar")
    if image.startswith(_NEVER_TRANSFERRED):
        return None
    job.set("ContainerImage", os.path.basename(image.removesuffix("/")))
    job.set("ContainerImageFullPath", image)
    return image
