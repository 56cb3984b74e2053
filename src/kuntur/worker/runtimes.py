"""Find the container runtimes that work on this machine.

Trying one takes seconds, so what was found is kept, for all of the user's pools, until the machine
boots or the runtime's program or settings change. One that failed is tried again by `kuntur up`
and `kuntur reconfig`, and whenever a shared pool's worker starts.
"""

import hashlib
import logging
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from kuntur.classad import Expr, Value, parse, unparse
from kuntur.errors import ConfigError, KunturError
from kuntur.files import kernel
from kuntur.formats.arguments import join_new
from kuntur.formats.config import Config, knobs
from kuntur.formats.config.knob import Knob, parse_expression
from kuntur.host.home import Home
from kuntur.machine.containers import image_folder, parse_mount
from kuntur.model.accounts import NOBODY
from kuntur.protocol.codec import Decoder, MalformedMessage, encode
from kuntur.protocol.containers import Finding, Rules, Runtime, Runtimes, Volume

_PROBE_SECONDS = 90  # it gives up by itself long before
_SETTINGS_PREFIXES = ("APPTAINER_", "SINGULARITY_", "DOCKER_", "CONTAINERS_", "CONTAINER_HOST")
_DOCKER_SOCKET = "/var/run/docker.sock"

_decode = Decoder[Finding](Finding)


class _Trial(NamedTuple):
    folder: str
    account: tuple[str, ...]  # the probe's argument for it; empty: our own
    doubt_before: float  # a failure that is older is tried again


def find_runtimes(
    config: Config, home: Home, *, configured_at: float = 0, accounts_in: Path | None = None
) -> Runtimes:
    """`accounts_in` is the folder of the sandboxes, if jobs run as other accounts."""
    rules = _rules(config)
    extra = tuple(_options(config, knobs.DOCKER_EXTRA_ARGUMENTS))
    apptainers = [Runtime("apptainer", path) for path in _programs(config, knobs.SINGULARITY)]
    engines = [Runtime("docker", p, extra_arguments=extra) for p in _programs(config, knobs.DOCKER)]
    if not apptainers and not engines:
        return Runtimes(rules=rules)
    own = as_job = _Trial(_folder(home), (), max(_last_up(home), configured_at))
    if accounts_in is not None:
        as_job = _Trial(image_folder(str(accounts_in), NOBODY), (NOBODY.name,), own.doubt_before)
    with ThreadPoolExecutor() as threads:
        apptainer, engine = threads.map(_first_to_work, (apptainers, engines), (as_job, own))
    problem = "; ".join(filter(None, (apptainer.problem, engine.problem)))
    if problem:
        logging.info("containers: %s", problem)
    return Runtimes(apptainer.runtime, engine.runtime, problem, _folder(home), rules)


def runtime_attributes(runtimes: Runtimes) -> dict[str, Value]:
    """For each slot's ad. As in HTCondor, what the machine lacks is undefined."""
    attributes: dict[str, Value] = {}
    if runtimes.apptainer or runtimes.engine:
        attributes |= {"HasContainer": True, "HasDockerURL": True}
    if apptainer := runtimes.apptainer:
        attributes |= {"HasSingularity": True, "HasSandboxImage": True}
        attributes["SingularityVersion"] = apptainer.version
        if apptainer.sif_options is not None:
            attributes["HasSIF"] = True
    if engine := runtimes.engine:
        attributes |= {"HasDocker": True, "DockerVersion": engine.version}
        attributes["DockerNetworks"] = ",".join(runtimes.rules.networks)
    if runtimes.problem:
        attributes["ContainerProblem"] = runtimes.problem
    return attributes


def runtime_requirements(runtimes: Runtimes) -> list[Expr]:
    """Clauses for each slot's Requirements, for the one request that submit adds none for."""
    return [] if runtimes.apptainer else [parse("TARGET.SingularityImage =?= undefined")]


def _programs(config: Config, knob: Knob[str]) -> list[str]:
    setting = config[knob].strip()
    if setting.startswith("/"):
        return [setting]  # if it is missing, trying it will say so
    found = filter(None, map(shutil.which, setting.replace(",", " ").split()))
    # `singularity` is usually a link to `apptainer`.
    distinct: dict[str, str] = {}
    for path in found:
        distinct.setdefault(os.path.realpath(path), os.path.abspath(path))
    return list(distinct.values())


def _first_to_work(candidates: Sequence[Runtime], trial: _Trial) -> Finding:
    problems, finding = [], Finding()
    for candidate in candidates:
        finding = _finding(candidate, trial)
        if finding.problem:
            tried = ", tried as an ordinary account" if trial.account else ""
            problems.append(f"{candidate.program}{tried}: {finding.problem}")
        if finding.runtime:
            break
    return replace(finding, problem="; ".join(problems))


def _finding(candidate: Runtime, trial: _Trial) -> Finding:
    try:
        if _is_client_without_engine(candidate.program):
            return Finding(problem=f"no engine is running: there is no {_DOCKER_SOCKET}")
        kept = _cache_folder() / f"{_identity(candidate, trial)}.json"
    except OSError as error:
        return Finding(problem=error.strerror or "")
    with suppress(OSError, MalformedMessage):
        finding = _decode(kept.read_bytes())
        if not finding.problem or kept.stat().st_mtime >= trial.doubt_before:
            return finding
    finding = _probe(candidate, trial)
    with suppress(OSError):
        _keep(finding, kept)
    return finding


def _folder(home: Home) -> str:
    return str(home.path / "containers")


def _last_up(home: Home) -> float:
    return home.stay_marker.stat().st_mtime if home.stay_marker.exists() else 0


def _probe(candidate: Runtime, trial: _Trial) -> Finding:
    """In the starter's own code, so that the trial is made just as a job is run."""
    command = [sys.executable, "-P", "-m", "kuntur.starter.containers.probe", trial.folder]
    command += trial.account
    try:
        probe = subprocess.run(
            command, input=encode(candidate), capture_output=True, timeout=_PROBE_SECONDS
        )
        return _decode(probe.stdout)
    except (subprocess.TimeoutExpired, OSError) as error:
        return Finding(problem=f"the trial failed: {error}")
    except MalformedMessage:
        return Finding(problem=f"the trial failed: {probe.stderr.decode(errors='replace')[-300:]}")


def _is_client_without_engine(program: str) -> bool:
    """A common case that needs no trial. A script of this name could be anything."""
    if os.path.basename(os.path.realpath(program)) != "docker" or os.path.exists(_DOCKER_SOCKET):
        return False
    settings = os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker")
    if "DOCKER_HOST" in os.environ or os.path.exists(f"{settings}/contexts"):
        return False
    with open(program, "rb") as file:
        return file.read(4) == b"\x7fELF"


def _identity(candidate: Runtime, trial: _Trial) -> str:
    status = os.stat(candidate.program)
    facts = (
        candidate,
        (status.st_dev, status.st_ino, status.st_ctime_ns),
        os.stat(__file__).st_mtime_ns,  # another Kuntur may need other options
        kernel.boot_id(),
        (os.geteuid(), os.getegid(), os.getgroups(), trial.account),
        sorted(item for item in os.environ.items() if item[0].startswith(_SETTINGS_PREFIXES)),
    )
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]


def _cache_folder() -> Path:
    import platformdirs

    return platformdirs.user_cache_path("kuntur") / "runtimes"


def _keep(finding: Finding, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    fresh = path.with_suffix(f".{os.getpid()}")
    fresh.write_bytes(encode(finding))
    fresh.replace(path)
    a_month_ago = time.time() - 30 * 86400
    for old in path.parent.iterdir():
        if old.stat().st_mtime < a_month_ago:
            old.unlink()


def _rules(config: Config) -> Rules:
    imposed = config[knobs.SINGULARITY_JOB]
    return Rules(
        singularity_job="" if imposed is None else str(imposed),
        singularity_image=str(config[knobs.SINGULARITY_IMAGE_EXPR]),
        singularity_binds=str(config[knobs.SINGULARITY_BIND_EXPR]),
        singularity_arguments=_singularity_arguments(config),
        singularity_target=unparse(config[knobs.SINGULARITY_TARGET_DIR].strip('"')),
        drop_capabilities=str(config[knobs.DOCKER_DROP_ALL_CAPABILITIES]),
        volumes=tuple(_volume(config, name) for name in config[knobs.DOCKER_VOLUMES]),
        networks=config[knobs.DOCKER_NETWORKS],
    )


def _singularity_arguments(config: Config) -> str:
    setting = config[knobs.SINGULARITY_EXTRA_ARGUMENTS]
    if not setting or setting.startswith("-"):
        return unparse(join_new(_options(config, knobs.SINGULARITY_EXTRA_ARGUMENTS)))
    try:
        return str(parse_expression(setting))
    except KunturError as error:
        raise ConfigError(
            f"SINGULARITY_EXTRA_ARGUMENTS {error.cause}", remedy=error.remedy
        ) from None


def _options(config: Config, knob: Knob[str]) -> list[str]:
    setting = config[knob]
    if setting.startswith('"') and setting.endswith('"'):
        setting = setting[1:-1]
    try:
        return shlex.split(setting)
    except ValueError as error:
        raise ConfigError(f"{knob.name} cannot be split into options: {error}") from None


def _volume(config: Config, name: str) -> Volume:
    knob = f"DOCKER_VOLUME_DIR_{name}"
    always = name.lower() in map(str.lower, config[knobs.DOCKER_MOUNT_VOLUMES])
    try:
        condition = parse_expression(config.text(f"{knob}_MOUNT_IF") or str(always))
        return Volume(parse_mount(config.text(knob) or ""), str(condition))
    except KunturError as error:
        raise ConfigError(
            f"in {knob} or its _MOUNT_IF: {error.cause}", remedy=error.remedy
        ) from None
