"""What the worker tells the starter about containers."""

from typing import Literal

from msgspec import Struct

from kuntur.model.accounts import Account

Kind = Literal["apptainer", "podman", "docker"]  # Singularity counts as Apptainer


class Runtime(Struct, frozen=True, omit_defaults=True):
    """A runtime's command, and the options with which it was found to work here."""

    kind: Kind
    program: str
    version: str = ""
    global_options: tuple[str, ...] = ()  # before the subcommand
    options: tuple[str, ...] = ()
    sif_options: tuple[str, ...] | None = None  # on top of `options`; None: it runs no SIF file
    network: str = ""  # for jobs that name none, if the engine's own default does not work
    hide_cgroup_v2: bool = False  # crun refuses a machine on which both versions have controllers
    extra_arguments: tuple[str, ...] = ()  # the administrator's


class Finding(Struct, frozen=True):
    """What came of trying a runtime. One that works in part has a problem too."""

    runtime: Runtime | None = None
    problem: str = ""


class Mount(Struct, frozen=True, omit_defaults=True):
    source: str
    target: str
    read_only: bool = False
    optional: bool = False  # left out if the source does not exist


class Volume(Struct, frozen=True):
    mount: Mount
    condition: str


class Rules(Struct, frozen=True):
    """The knobs that are evaluated for each job, as ClassAd source. "" is unset."""

    singularity_job: str = ""
    singularity_image: str = "SingularityImage"
    singularity_binds: str = "SingularityBind"
    singularity_arguments: str = ""
    singularity_target: str = '""'
    drop_capabilities: str = "true"
    volumes: tuple[Volume, ...] = ()
    networks: tuple[str, ...] = ()


class Runtimes(Struct, frozen=True):
    """The container runtimes that were found to work on this machine."""

    apptainer: Runtime | None = None
    engine: Runtime | None = None  # Podman or Docker
    problem: str = ""  # why those that are installed but missing here do not work
    folder: str = ""  # for pulled images, and what runtimes need outside the sandbox
    rules: Rules = Rules()


class Image(Struct, frozen=True, omit_defaults=True):
    location: str  # an absolute path; a URL for Apptainer; a name for an engine
    name: str  # as its owner knows it, and so not a path in the sandbox
    pull: Literal["missing", "always", "never"] = "missing"


class Container(Struct, frozen=True, omit_defaults=True):
    """The container that a program is to run in.

    The launch's program gives the streams, the environment and the arguments after argv[0].
    """

    runtime: Runtime
    folder: str
    image: Image
    # Paths in the container, of which the first that exists is run. A bare name is sought in PATH.
    executables: tuple[str, ...]
    working_folder: str
    mounts: tuple[Mount, ...] = ()
    use_entry_point: bool = False  # the executable, if any, is its first argument
    temporary_folder: str = ""  # what Apptainer's /tmp is kept in
    network: str = ""
    gpus: bool = False
    drop_capabilities: bool = True
    user: Account | None = None  # whom root's engine is to run it as
