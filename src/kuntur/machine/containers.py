"""Put a job's program in the container that it asks for, or refuse to run it at all."""

import posixpath
import re
from typing import Literal

from msgspec.structs import replace

from kuntur.classad import ClassAd, Value, is_true, parse
from kuntur.classad.shortcuts import has_any, keys
from kuntur.errors import KunturError
from kuntur.formats import transfer_plan as plan
from kuntur.formats.arguments import split_new
from kuntur.formats.environment import job_environment
from kuntur.formats.transfer_lists import shown
from kuntur.machine.claims import Terms
from kuntur.machine.settings import Settings, SlotSpec
from kuntur.model.accounts import Account
from kuntur.model.slots import SlotKind
from kuntur.protocol.containers import Container, Image, Mount, Runtime, Runtimes
from kuntur.protocol.starter import Launch

_REQUESTS = keys("ContainerImage", "DockerImage", "SingularityImage", "WantContainer", "WantDocker")
_REGISTRIES = ("docker://", "oras://", "library://")
_IMAGE_NAME = re.compile(r"[A-Za-z0-9\[][\w.:/@\[\]-]*", re.ASCII)
# With no room for a prefix such as `containers-storage:[...]`, by which Podman would read a path.
_PLAIN_NAME = re.compile(
    r"(([\w.-]+|\[[\da-f:]+\])(:\d+)?/)?[\w.-]+(/[\w.-]+)*(:[\w.-]+)?(@\w+:[\da-f]+)?", re.ASCII
)
_ENGINES_OWN = ("dev", "etc", "proc", "run", "sys", ".kuntur")
_SCRATCH_TARGET = "/condor_scratch"
_PROGRAM_TARGET = "/.kuntur-program"
# The machine's values of these would mislead in an image, unless the job asks for them.
_HOST_VARIABLES = ("PATH", "LD_LIBRARY_PATH", "LD_PRELOAD", "KUNTUR_HOME")


def contain(
    launch: Launch, job: ClassAd, terms: Terms, slot: SlotSpec, settings: Settings
) -> Launch:
    """Raises a KunturError if the job wants a container that it cannot have here."""
    runtimes = settings.runtimes
    if not runtimes.rules.singularity_job and not has_any(job, _REQUESTS):
        return launch
    request = _Request(launch, job, terms, slot.ad, settings)
    chosen = request.choose(may_impose=slot.kind not in (SlotKind.LOCAL, SlotKind.SCHEDULER))
    return launch if chosen is None else request.build(*chosen)


def is_for_engine(job: ClassAd, slot: ClassAd, runtimes: Runtimes) -> bool:
    """Would Podman or Docker run it?"""
    return runtimes.engine is not None and (
        job.string("DockerImage", "", slot) != ""
        or job.string("ContainerImage", "", slot).startswith("docker://")
    )


def image_folder(execute: str, account: Account) -> str:
    """Where Apptainer keeps what it pulls for an account."""
    return f"{execute}/containers/{account.uid}"


def parse_mount(text: str) -> Mount:
    """From `SOURCE[:TARGET[:ro]]`."""
    source, target, mode, *rest = *text.split(":"), "", ""
    target = target or source
    if any(rest) or mode not in ("", "ro", "rw") or source[:1] != "/" or target[0] != "/":
        raise KunturError(
            f"`{text}` cannot be mounted",
            remedy="Write SOURCE, SOURCE:TARGET or SOURCE:TARGET:ro, with absolute paths.",
        )
    return Mount(source, target, read_only=mode == "ro", optional=True)


class _Request:
    def __init__(
        self, launch: Launch, job: ClassAd, terms: Terms, slot: ClassAd, settings: Settings
    ) -> None:
        self._launch, self._job, self._terms, self._slot = launch, job, terms, slot
        self._runtimes, self._rules = settings.runtimes, settings.runtimes.rules
        self._gets_images = settings.identities is not None or settings.is_a_pilot
        self._transfers = terms.rules is not None
        self._iwd = job.string("OrigIwd" if self._transfers else "Iwd", "/")

    def choose(self, *, may_impose: bool) -> tuple[Runtime, Image] | None:
        job, runtimes = self._job, self._runtimes
        name = self._text("DockerImage")
        wants_docker = job.boolean("WantDocker", False)
        if name and wants_docker:
            return self._need(runtimes.engine, "Docker or Podman", name), self._in_engine(name)
        name = (
            f"docker://{name.removeprefix('docker://')}" if name else self._text("ContainerImage")
        )
        needs_its_folder = self._terms.account and not self._transfers and runtimes.apptainer
        if name.startswith("docker://") and runtimes.engine and not needs_its_folder:
            return runtimes.engine, self._in_engine(name)
        if not name:
            wants_container = job.boolean("WantContainer", False)
            wanted = wants_docker or wants_container or self._text("SingularityImage") != ""
            if not wanted and not (may_impose and is_true(self._knob(self._rules.singularity_job))):
                return None
            name = self._knob_text(self._rules.singularity_image)
        if not name:
            raise KunturError("it is to run in a container, but there is no image for it")
        apptainer = self._need(runtimes.apptainer, "Apptainer or Singularity", name)
        return apptainer, self._in_apptainer(name)

    def build(self, runtime: Runtime, image: Image) -> Launch:
        job, program, sandbox = self._job, self._launch.program, self._launch.sandbox
        is_engine = runtime.kind != "apptainer"
        target = self._text("ContainerTargetDir") or (
            "" if is_engine else self._knob_text(self._rules.singularity_target)
        )
        folder = Mount(program.folder, posixpath.normpath(target or program.folder))
        if not folder.target.startswith("/") or not folder.target.strip("/"):
            raise KunturError(
                f"its folder cannot be mounted at `{folder.target}` in the container",
                remedy="Set `container_target_dir` to an absolute path, such as /srv.",
            )
        account = self._terms.account
        if is_engine and account is not None:
            self._check_for_root(folder, image)
        own = [folder]
        if not self._transfers:
            own.insert(0, Mount(sandbox, _SCRATCH_TARGET if target else sandbox))
        executables, lent = self._executables(own)
        if is_engine and account is not None:
            lent = []  # root would mount a path of the user's choice
        if not is_engine:
            extra = split_new(self._knob_text(self._rules.singularity_arguments))
            runtime = replace(runtime, extra_arguments=tuple(extra))
        wraps = "DockerImage" in job and not job.boolean("DockerOverrideEntrypoint", False)
        container = Container(
            runtime,
            self._runtimes.folder if is_engine or account is None else self._folder_of(account),
            image,
            executables,
            folder.target,
            mounts=(*self._site_mounts(is_engine), *own, *lent),
            use_entry_point=not executables or (is_engine and wraps),
            temporary_folder=f"{sandbox}/.container",
            network=self._network(runtime),
            gpus=self._terms.gpus() > 0,
            drop_capabilities=is_true(self._knob(self._rules.drop_capabilities)),
            user=account if is_engine else None,
        )
        # With no executable, a starter that knows nothing of containers cannot run it outside one.
        program = replace(program, executable="", environment=self._environment(own))
        return replace(self._launch, program=program, container=container)

    def _check_for_root(self, folder: Mount, image: Image) -> None:
        """The engine has root's rights, so it must be given no path that the user chose."""
        if not self._transfers:
            raise KunturError(
                f"in a shared pool, Podman and Docker cannot mount its folder {folder.source}, "
                "as they would do so with root's rights",
                remedy="Use the vanilla universe with `should_transfer_files = YES`, or an "
                "image for Apptainer.",
            )
        if (
            folder.target != folder.source
            and folder.target.strip("/").split("/")[0] in _ENGINES_OWN
        ):
            raise KunturError(
                f"in a shared pool, its folder cannot be mounted at `{folder.target}`",
                remedy="Set `container_target_dir` to a path such as /srv.",
            )
        _checked(image.location, _PLAIN_NAME)

    def _folder_of(self, account: Account) -> str:
        """A slot's account serves other users too, so it keeps no image from job to job."""
        sandbox = self._launch.sandbox
        if account.is_listed and not account.is_owner:
            return f"{sandbox}/.container-images"
        return image_folder(posixpath.dirname(sandbox), account)

    def _need(self, runtime: Runtime | None, title: str, image: str) -> Runtime:
        if runtime is None:
            problem = f" ({self._runtimes.problem})" if self._runtimes.problem else ""
            raise KunturError(
                f"its image {image} needs {title}, and neither works on this machine{problem}",
                remedy="Install one, put it in PATH, and run `kuntur reconfig` there.",
            )
        return runtime

    def _in_engine(self, name: str) -> Image:
        return Image(_checked(name.removeprefix("docker://")), name, self._pull_policy())

    def _in_apptainer(self, name: str) -> Image:
        if name.startswith(_REGISTRIES):
            _checked(name.partition("://")[2])
            return Image(name, name, self._pull_policy())
        # Submit cuts the name of an image that travels down to its last part.
        listed = self._job.string("ContainerImageFullPath", "")
        is_cut = posixpath.basename(listed.removesuffix("/")) == name
        written = (listed if is_cut else name).removeprefix("file://")
        original = written if "://" in written else posixpath.join(self._iwd, written)
        if self._transfers:
            submitted = self._job.copy()
            submitted["Iwd"] = self._iwd
            sent = plan.input_sources(submitted, with_image=self._gets_images)
            for source in sent + plan.input_urls(submitted):
                if source.name and (
                    source.path == original or source.name == written.removeprefix("./")
                ):
                    return Image(f"{self._launch.sandbox}/{source.name}", shown(source.path))
        if "://" in written:
            raise KunturError(
                f"its image {shown(written)} cannot be fetched here",
                remedy="Name a file, a folder, or a docker:// or oras:// URL.",
            )
        return Image(original, original)

    def _pull_policy(self) -> Literal["missing", "always", "never"]:
        policy = self._text("DockerPullPolicy").strip('"').lower()
        return "always" if policy == "always" else "never" if policy == "never" else "missing"

    def _executables(self, own: list[Mount]) -> tuple[tuple[str, ...], list[Mount]]:
        """Where to look for the program, and what must be mounted for that."""
        command, path = self._job.string("Cmd", ""), self._launch.program.executable
        if not command:
            return (), []
        inside = _seen_inside(path, own)
        if not self._job.boolean("TransferExecutable", True):
            return (inside or path, *([] if "/" in command else [command])), []
        if inside is not None:
            return (inside,), []
        # Nothing was transferred. /bin/sh means the image's; ~/bin/mine can only be the machine's.
        lent = f"{_PROGRAM_TARGET}/{posixpath.basename(path)}"
        return (path, lent), [Mount(path, lent, read_only=True, optional=True)]

    def _site_mounts(self, is_engine: bool) -> list[Mount]:
        if is_engine:
            return [v.mount for v in self._rules.volumes if is_true(self._knob(v.condition))]
        listed = self._knob_text(self._rules.singularity_binds)
        return [parse_mount(text) for text in listed.replace(",", " ").split()]

    def _network(self, runtime: Runtime) -> str:
        network = self._text("DockerNetworkType").strip('"')
        needs_machines = self._terms.nodes or self._launch.has_chirp
        if not network and needs_machines and runtime.kind != "apptainer":
            return "host"  # where its gang's addresses are, and Chirp's
        if network in ("", "nat"):
            return runtime.network
        named = () if runtime.kind == "apptainer" else self._rules.networks
        if network not in ("host", "none", *named):
            raise KunturError(
                f"this machine offers no container network called `{network}`",
                remedy="Use `host` or `none`, or add it to DOCKER_NETWORKS.",
            )
        return network

    def _environment(self, own: list[Mount]) -> dict[str, str]:
        asked = job_environment(self._job)
        environment = self._launch.program.environment | {
            "HOME": asked.get("HOME", self._launch.sandbox)
        }
        return {
            name: value if value == asked.get(name) else _seen_inside(value, own) or value
            for name, value in environment.items()
            if name in asked or name not in _HOST_VARIABLES
        }

    def _text(self, attribute: str) -> str:
        """An image that is not a string must not pass for no image."""
        if attribute not in self._job:
            return ""
        text = self._job.string(attribute, None, self._slot)
        if text is None:
            raise KunturError(
                f"{attribute} is `{self._job[attribute]}`, which is not a string",
                remedy="Put the value in double quotes.",
            )
        return text

    def _knob(self, source: str) -> Value:
        return parse(source or "undefined").evaluate(self._slot, self._job)

    def _knob_text(self, source: str) -> str:
        value = self._knob(source)
        return value if isinstance(value, str) else ""


def _checked(image: str, form: re.Pattern[str] = _IMAGE_NAME) -> str:
    if not form.fullmatch(image):
        raise KunturError(
            f"`{image}` is not the name of an image",
            remedy="Write it as python:3.13 or registry.example.org/group/name:tag.",
        )
    return image


def _seen_inside(path: str, mounts: list[Mount]) -> str | None:
    for mount in mounts:
        source = mount.source.rstrip("/")
        if path == source or path.startswith(f"{source}/"):
            return mount.target + path.removeprefix(source)
    return None
