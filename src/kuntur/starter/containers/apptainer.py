"""Apptainer's and Singularity's commands."""

import hashlib
import os
from collections.abc import Mapping, Sequence

from kuntur.protocol.containers import Container, Mount
from kuntur.starter.containers import shim
from kuntur.starter.containers.runtime import (
    Driver,
    Prepared,
    Refused,
    is_on_loopback,
    mount_option,
)

_RUNSCRIPT = ("/.singularity.d/runscript",)
_PREFIXES = ("APPTAINER", "SINGULARITY")
_CREDENTIALS = [
    f"{prefix}_DOCKER_{part}" for prefix in _PREFIXES for part in ("USERNAME", "PASSWORD")
]


class Apptainer(Driver):
    def __init__(self, container: Container, folder: str) -> None:
        super().__init__(container, folder)
        # Its own helpers, such as mksquashfs, are beside it in a conda environment.
        beside = os.path.dirname(os.path.realpath(self.runtime.program))
        self.environment["PATH"] = f"{os.environ.get('PATH', os.defpath)}:{beside}"
        # What it unpacks is then deleted with our folder, even if it is killed.
        self.environment |= {f"{prefix}_TMPDIR": folder for prefix in _PREFIXES}
        digest = hashlib.sha256(os.fsencode(container.image.location)).hexdigest()[:32]
        self._cached = f"{container.folder}/images/{digest}.sif"

    def find(self) -> Prepared | None:
        if self.container.image.location.startswith("/"):
            return Prepared(self.container.image.location, _RUNSCRIPT)
        return Prepared(self._cached, _RUNSCRIPT) if os.path.exists(self._cached) else None

    def pull(self, job_environment: Mapping[str, str]) -> None:
        url, fresh = self.container.image.location, f"{self.folder}/pulled.sif"
        self.environment |= {n: job_environment[n] for n in _CREDENTIALS if n in job_environment}
        insecure = ["--no-https"] if is_on_loopback(url) else []
        self.command("pull", "--disable-cache", *insecure, fresh, url, timeout=None)
        with open(fresh, "rb") as file:
            os.fsync(file.fileno())
        os.makedirs(os.path.dirname(self._cached), exist_ok=True)
        os.replace(fresh, self._cached)

    def run_arguments(self, image: Prepared, mounts: Sequence[Mount]) -> list[str]:
        container, runtime = self.container, self.runtime
        options = ["--contain", "--cleanenv", "--no-home", "--no-eval", *runtime.options]
        if not os.path.isdir(image.reference):
            if runtime.sif_options is None:
                raise Refused("it can only run folder images on this machine")
            options += runtime.sif_options
        if container.temporary_folder:
            # Or else /tmp would be 64 MB of memory.
            os.makedirs(container.temporary_folder, exist_ok=True)
            options.append(f"--workdir={container.temporary_folder}")
        if container.network == "none":
            options += ["--net", "--network=none"]
        if container.gpus:
            is_amd = os.path.exists("/dev/kfd") and not os.path.exists("/dev/nvidiactl")
            options.append("--rocm" if is_amd else "--nv")
        options += [*map(mount_option, mounts), *runtime.extra_arguments]
        return ["exec", *options, image.reference, shim.PATH]

    def remove(self, name: str) -> None:
        """Its containers are nothing but their processes."""
