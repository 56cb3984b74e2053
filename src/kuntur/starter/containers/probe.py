"""Find the options with which a runtime works here, by running an image that holds only the shim.

The worker runs this as a program: a `Runtime` on stdin, a `Finding` on stdout. It needs no network.
Its arguments are a folder and, for a trial as the account `nobody`, that word.
"""

import os
import signal
import sys
import tarfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from msgspec.structs import replace

from kuntur.model.accounts import NOBODY
from kuntur.protocol.codec import Decoder, encode
from kuntur.protocol.containers import Container, Finding, Image, Runtime
from kuntur.starter.containers import accounts, shim
from kuntur.starter.containers.remote import Gone
from kuntur.starter.containers.runtime import HYBRID_CGROUP_V2, Driver, Prepared, Refused
from kuntur.starter.containers.session import driver_for, running

_START_SECONDS = 30.0
_ALL_SECONDS = 45
_FOLDERS = ("bin", "dev", "etc", "proc", "sys", "tmp", "var/tmp", shim.FOLDER.lstrip("/"))


def examine(runtime: Runtime, folder: str) -> Finding:
    """`runtime` has only its program, its extra arguments, and a guess at its kind."""
    if os.uname().machine not in shim.ARCHITECTURES:
        return Finding(problem=f"Kuntur runs containers on {' and '.join(shim.ARCHITECTURES)} only")
    try:
        with _driver(runtime, folder) as driver:
            version = driver.command("--version").partition("\n")[0]
        runtime = replace(runtime, version=version)
        if runtime.kind == "apptainer":
            return _examine_apptainer(runtime, folder)
        # `docker` is often Podman under another name.
        runtime = replace(runtime, kind="podman" if "podman" in version.lower() else "docker")
        return _examine_engine(runtime, folder)
    except (Refused, OSError) as problem:
        return Finding(problem=str(problem))


def fault_of(runtime: Runtime, folder: str) -> str | None:
    """Why a runtime that used to work no longer runs even our own image. None if it still does."""
    if runtime.kind == "apptainer":
        runtime = replace(runtime, extra_arguments=())  # these can come from the job's ad
    try:
        with _driver(runtime, folder) as driver:
            if runtime.kind != "apptainer":
                with _imported(driver) as image:
                    _try(runtime, folder, image)
            elif runtime.sif_options is None:
                _try(runtime, folder, _folder_image(driver))
            else:
                _try(runtime, folder, _sif(driver, _folder_image(driver)))
    except (Refused, OSError) as problem:
        return str(problem)
    return None


def _examine_apptainer(runtime: Runtime, folder: str) -> Finding:
    # Root may lack capabilities that Apptainer would hand on. Without FUSE, a SIF must be unpacked.
    privileges = [("--no-privs",), ()] if os.geteuid() == 0 else [()]
    variants = [replace(runtime, options=options) for options in (*privileges, ("--userns",))]
    with _driver(runtime, folder) as driver:
        root = _folder_image(driver)
        runtime = _first_to_work(variants, folder, root)
        ways = [(), ("--unsquash",), ("--userns", "--unsquash")]
        variants = [replace(runtime, sif_options=options) for options in ways]
        try:
            return Finding(_first_to_work(variants, folder, _sif(driver, root)))
        except Refused as refusal:
            return Finding(runtime, f"it runs folder images, but no SIF files: {refusal}")


def _examine_engine(runtime: Runtime, folder: str) -> Finding:
    variants = [
        replace(placed, options=(*user, *placed.options))
        for user in _users(runtime)
        for placed in _placements(runtime)
    ]
    with _driver(runtime, folder) as driver, _imported(driver) as image:
        try:
            offline = [replace(variant, network="none") for variant in variants]
            runtime = _first_to_work(offline, folder, image)
            variants = [replace(runtime, network=network) for network in ("", "host")]
        except Refused as refusal:
            if "network" not in str(refusal):  # a wrapper or the administrator may have chosen one
                raise
        return Finding(_first_to_work(variants, folder, image))


def _users(runtime: Runtime) -> list[tuple[str, ...]]:
    """Ways to run the job as us. In a rootless engine, we may have to be its root."""
    me, root = f"--user={os.geteuid()}:{os.getegid()}", "--user=0:0"
    if os.geteuid() == 0:
        return [(me,)]
    if runtime.kind == "docker":
        return [(me, *(f"--group-add={group}" for group in os.getgroups())), (root,)]
    return [("--userns=keep-id", me), (root,)]


def _placements(runtime: Runtime) -> Iterator[Runtime]:
    """Best is no cgroup of the engine's, which only crun allows. Next is one beneath our own."""
    if runtime.kind == "podman":
        without = replace(runtime, options=("--cgroups=disabled",))
        yield without
        if os.geteuid() == 0:
            yield replace(
                runtime,
                global_options=("--cgroup-manager=cgroupfs",),
                options=("--cgroups=no-conmon", "--cgroup-parent=.", "--pids-limit=-1"),
            )
            if os.path.ismount(HYBRID_CGROUP_V2):
                yield replace(without, hide_cgroup_v2=True)
    yield runtime


def _first_to_work(variants: Iterable[Runtime], folder: str, image: Prepared) -> Runtime:
    refusals = []
    for runtime in variants:
        try:
            _try(runtime, folder, image)
        except Refused as refusal:
            refusals.append(str(refusal))
        else:
            return runtime
    raise Refused("; or else: ".join(dict.fromkeys([refusals[0], refusals[-1]])))


def _try(runtime: Runtime, folder: str, image: Prepared) -> None:
    """Run a second shim as the program. It finds nobody to talk to, and exits."""
    with _driver(runtime, folder) as driver, running(driver, image, _START_SECONDS) as remote:
        try:
            remote.fork()
            status = remote.wait_for(remote.execute(shim.PATH, [shim.PATH], []))[0]
        except (Gone, OSError) as error:
            raise Refused(f"a program cannot run in its containers: {error!r}") from None
    if os.waitstatus_to_exitcode(status) != shim.EXIT_CODE:
        raise Refused(f"a test program ended with the wait status {status}")


@contextmanager
def _driver(runtime: Runtime, folder: str) -> Iterator[Driver]:
    container = Container(runtime, folder, Image("", ""), (), "/", network=runtime.network)
    with driver_for(container) as driver:
        yield driver


def _folder_image(driver: Driver) -> Prepared:
    root = f"{driver.folder}/root"
    for name in _FOLDERS:
        os.makedirs(f"{root}/{name}")
    for name in ("passwd", "group"):
        open(f"{root}/etc/{name}", "x").close()
    shim.write(f"{root}/bin/sh")  # `apptainer build` looks for one
    return Prepared(root)


def _sif(driver: Driver, root: Prepared) -> Prepared:
    path = f"{driver.folder}/probe.sif"
    driver.command("build", path, root.reference)
    return Prepared(path)


@contextmanager
def _imported(driver: Driver) -> Iterator[Prepared]:
    archive, name = f"{driver.folder}/probe.tar", f"localhost/{os.path.basename(driver.folder)}"
    with tarfile.open(archive, "w") as tar:
        tar.add(_folder_image(driver).reference, ".", filter=_owned_by_root)
    driver.command("import", archive, name)
    try:
        yield Prepared(name)
    finally:
        with suppress(Refused):
            driver.command("rmi", "--force", name)


def _owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.mode = 0o755
    return member


class _OutOfTime(BaseException):
    """Unlike Refused, it ends all the trials."""


def _give_up(*_: object) -> NoReturn:
    raise _OutOfTime


def main() -> None:
    candidate = Decoder[Runtime](Runtime)(sys.stdin.buffer.read())
    folder, *account = sys.argv[1:]
    if account:
        accounts.turn_into(NOBODY, folder, folder)
    signal.signal(signal.SIGALRM, _give_up)
    signal.alarm(_ALL_SECONDS)
    try:
        finding = examine(candidate, folder)
    except _OutOfTime:
        finding = Finding(problem=f"it ran no container within {_ALL_SECONDS} s")
    signal.alarm(0)
    sys.stdout.buffer.write(encode(finding))


if __name__ == "__main__":
    main()
