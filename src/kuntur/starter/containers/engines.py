"""Podman's and Docker's commands, which are nearly the same."""

import os
import re
import resource
from collections.abc import Mapping, Sequence
from contextlib import suppress

import msgspec

from kuntur.protocol.containers import Mount
from kuntur.starter.containers import shim
from kuntur.starter.containers.runtime import (
    Driver,
    Prepared,
    Refused,
    is_on_loopback,
    mount_option,
)

_ABSENT = re.compile(r"no such (image|object)|image not known|failed to find image", re.IGNORECASE)


class _Config(msgspec.Struct, rename="pascal"):
    entrypoint: list[str] | None = None
    cmd: list[str] | None = None


class _Inspected(msgspec.Struct, rename="pascal"):
    id: str
    config: _Config | None = None


class Engine(Driver):
    def find(self) -> Prepared | None:
        try:
            answer = self.command("image", "inspect", "--", self.container.image.location)
            found = msgspec.json.decode(answer, type=list[_Inspected])[0]
        except Refused as refusal:
            if _ABSENT.search(str(refusal)):
                return None
            raise
        except (msgspec.DecodeError, IndexError) as error:
            raise Refused(f"cannot read the answer to `image inspect`: {error}") from None
        config = found.config or _Config()
        return Prepared(found.id, config.entrypoint or (), config.cmd or ())

    def pull(self, job_environment: Mapping[str, str]) -> None:
        name, options = self.container.image.location, ["--quiet"]
        if self.runtime.kind == "podman":
            options += ["--tls-verify=false"] * is_on_loopback(name)
            # Podman would ask where a short name is, and read `dir:/x` as a path.
            name = f"docker://{_qualified(name)}"
        self.command("pull", *options, "--", name, timeout=None)

    def run_arguments(self, image: Prepared, mounts: Sequence[Mount]) -> list[str]:
        container, runtime = self.container, self.runtime
        options = [
            "--rm",
            f"--name={os.path.basename(self.folder)}",
            "--label=kuntur",
            "--pull=never",
            "--log-driver=none",
            "--no-healthcheck",
            # Relabelling users' folders for SELinux would be worse.
            "--security-opt=label=disable",
            "--security-opt=no-new-privileges",
            f"--entrypoint={shim.PATH}",
        ]
        if container.drop_capabilities:
            options.append("--cap-drop=all")
        if container.network:
            options.append(f"--network={container.network}")
        if runtime.kind == "podman":
            options += _our_ulimits()
        if container.gpus and os.path.exists("/dev/nvidiactl"):
            # CUDA_VISIBLE_DEVICES picks the job's own, as it does outside a container.
            is_docker = runtime.kind == "docker"
            options.append("--gpus=all" if is_docker else "--device=nvidia.com/gpu=all")
        options += [o for o in runtime.options if not (container.user and o.startswith("--user="))]
        options += [*map(mount_option, mounts), *runtime.extra_arguments]
        if user := container.user:
            options += [f"--user={user.uid}:{user.gid}", *(f"--group-add={g}" for g in user.groups)]
            # Root would make these where the image says, which may be inside the sandbox.
            options += ["--workdir=/", *["--image-volume=ignore"] * (runtime.kind == "podman")]
        return ["run", *options, image.reference]

    def remove(self, name: str) -> None:
        with suppress(Refused):
            self.command("rm", "--force", "--volumes", name)


def _our_ulimits() -> list[str]:
    """Podman's defaults can be out of reach, and it lowers its own nproc to pid_max."""
    files, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with open("/proc/sys/kernel/pid_max") as pid_max:
        tasks = min(
            n for n in (int(pid_max.read()), *resource.getrlimit(resource.RLIMIT_NPROC)) if n > 0
        )
    return [f"--ulimit=nofile={files}:{most_files}", f"--ulimit=nproc={tasks}:{tasks}"]


def _qualified(name: str) -> str:
    """With the registry that Docker assumes."""
    first, slash, _ = name.partition("/")
    if slash and (first == "localhost" or "." in first or ":" in first):
        return name
    return f"docker.io/{name}" if slash else f"docker.io/library/{name}"
