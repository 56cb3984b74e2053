"""Which machines may run a job, and which it prefers.

Requirements is the user's expression followed by a clause for each thing that the job needs. The
clauses have HTCondor's text and order, and one is left out when the user's expression names the
same machine attribute.
"""

import re
from collections.abc import Iterator

from kuntur.classad import UNDEFINED
from kuntur.formats.config import knobs
from kuntur.formats.submit import values
from kuntur.formats.submit.declare import Command, Topic
from kuntur.formats.submit.draft import JobDraft
from kuntur.formats.submit.topics.containers import container_style, image_capability
from kuntur.formats.submit.topics.program import universe
from kuntur.formats.submit.topics.resources import CUDA_VERSION, VERSION
from kuntur.formats.submit.topics.scheduling import is_deferred
from kuntur.formats.transfer_lists import parse_remaps, split_file_list, url_scheme
from kuntur.formats.words import shortened
from kuntur.model.jobs import Universe

TOPIC = Topic("Choosing machines")

REQUIREMENTS = TOPIC.add("requirements", "What a machine must satisfy.")
RANK = TOPIC.add(
    "rank", "A number; the job prefers machines that score higher.", aliases="preferences"
)

_FORCED_REQUIREMENTS = Command("MY.Requirements")
_SYSTEM_NAMES = frozenset(
    ["opsys", "opsysandver", "opsyslongname", "opsysshortname", "opsysname", "opsyslegacy"]
)
_ENCRYPTION_LISTS = (
    "EncryptInputFiles",
    "EncryptOutputFiles",
    "DontEncryptInputFiles",
    "DontEncryptOutputFiles",
)
_SAME_FILE_SYSTEM = "(TARGET.FileSystemDomain == MY.FileSystemDomain)"
_DEFERRAL_IS_NEAR = (
    "(((time() + ScheddInterval) >= (DeferralTime - DeferralPrepTime))"
    " && (time() < (DeferralTime + DeferralWindow)))"
)
_CUSTOM_REQUEST = re.compile(r"request(?!_|cpus$|disk$|memory$)(..+)", re.IGNORECASE)


def set_rank(job: JobDraft) -> None:
    rank = job.text(RANK) or job.config[knobs.DEFAULT_RANK]
    appended = job.config[knobs.APPEND_RANK]
    text = f"({rank}) + ({appended})" if rank and appended else rank or appended
    job.set("Rank", job.parse(RANK, text) if text else 0.0)


def set_transfer_methods(job: JobDraft) -> None:
    """Note the URL schemes for which the machine needs a plugin."""
    if not _may_transfer(job) or job.get("ShouldTransferFiles") == "NO":
        return
    lists = ("TransferInput", "TransferOutputRemaps", "OutputDestination")
    if not any(job.aspect(name, values.holds_url) for name in lists):
        return
    inputs, remaps, destination = map(job.string, lists)
    names = [*split_file_list(inputs), destination, *parse_remaps(remaps).values()]
    schemes = [re.split(r"[+.-]", scheme)[-1] for name in names if (scheme := url_scheme(name))]
    plugins = job.string("TransferPlugins").split(";")
    brought = {word.lower() for rule in plugins for word in values.words(rule.partition("=")[0])}
    needed = {scheme.lower(): scheme for scheme in reversed(schemes)}
    if methods := [needed[key] for key in sorted(needed.keys() - brought)]:
        job.set("WantTransferPluginMethods", ",".join(methods))


def _may_transfer(job: JobDraft) -> bool:
    return universe(job) in (Universe.VANILLA, Universe.PARALLEL)


def set_requirements(job: JobDraft) -> None:
    if job.text(_FORCED_REQUIREMENTS):
        if job.text(REQUIREMENTS):
            job.warn(REQUIREMENTS, "`requirements` has no effect, because `+Requirements` is set.")
        return
    clauses, named = _written_clauses(job)
    for source in (_platform, _sizes, _custom_resources, _transfer, _features):
        clauses.extend(source(job, named))
    job.set("Requirements", job.parse(REQUIREMENTS, " && ".join(clauses)))


def _written_clauses(job: JobDraft) -> tuple[list[str], set[str]]:
    """The user's and the pool's clauses, and the attributes that they name, in lower case."""
    clauses: list[str] = []
    named: set[str] = set()
    for text in (job.text(REQUIREMENTS), job.config[knobs.APPEND_REQUIREMENTS]):
        if text and text.strip():
            named |= values.names_in(job.parse(REQUIREMENTS, text))
            clauses.append(f"({text})")
    if "requirements" in named:
        raise job.error(
            REQUIREMENTS,
            "`requirements` refers to itself",
            "To add to an earlier line, write `requirements = $(requirements) && ...`.",
        )
    return clauses, named


def _platform(job: JobDraft, named: set[str]) -> Iterator[str]:
    if "arch" not in named:
        yield f'(TARGET.Arch == "{job.config.text("ARCH")}")'
    style = container_style(job)
    if style == "docker":
        yield "TARGET.HasDocker"
        if job.string("DockerNetworkType") not in ("", "host", "none", "nat"):
            yield "StringListMember(My.DockerNetworkType, TARGET.DockerNetworks)"
    elif style == "container":
        image = "docker:" if job.has("DockerImage") else job.string("ContainerImage")
        yield "TARGET.HasContainer"
        yield f"TARGET.{image_capability(image)[1]}"
    elif named.isdisjoint(_SYSTEM_NAMES):
        yield f'(TARGET.OpSys == "{job.config.text("OPSYS")}")'


def _sizes(job: JobDraft, named: set[str]) -> Iterator[str]:
    def may_exceed(attribute: str, least: int) -> bool:
        return job.aspect(
            attribute, lambda n: n > least if isinstance(n, (int, float)) else n is not None
        )

    if not job.has("RequestDisk"):
        if "disk" not in named:
            yield "(TARGET.Disk >= DiskUsage)"
    elif "disk" in named or may_exceed("RequestDisk", 0):
        yield "(TARGET.Disk >= RequestDisk)"
    if may_exceed("RequestMemory", 1):
        yield "(TARGET.Memory >= RequestMemory)"
    if "cpus" not in named and may_exceed("RequestCpus", 1):
        yield "(TARGET.Cpus >= RequestCpus)"


def _custom_resources(job: JobDraft, named: set[str]) -> Iterator[str]:
    requests = filter(None, map(_CUSTOM_REQUEST.fullmatch, job.attribute_names()))
    for request in sorted(requests, key=lambda request: request[0].lower()):
        attribute, resource = request[0], request[1]
        if resource.lower() in named:
            continue
        amount = job.evaluate(attribute)
        if isinstance(amount, str) and amount:
            yield f"regexp({attribute}, TARGET.{resource})"
        elif amount is UNDEFINED or (isinstance(amount, int | float) and amount > 0):
            if job.has(f"Require{resource}"):
                matching = f"countMatches(MY.Require{resource},TARGET.Available{resource})"
                yield f"({matching} >= {attribute})"
            else:
                yield f"(TARGET.{resource} >= {attribute})"


def _transfer(job: JobDraft, named: set[str]) -> Iterator[str]:
    if job.get("EncryptExecuteDirectory") is True and "encryptexecutedirectory" not in named:
        yield "TARGET.HasEncryptExecuteDirectory"
    if not _may_transfer(job):
        return
    should = job.string("ShouldTransferFiles").upper()
    may_share = "filesystemdomain" not in named
    if should == "NO":
        if may_share:
            yield _SAME_FILE_SYSTEM
    elif named.isdisjoint(["hasfiletransfer", "hasjobtransferplugins"]):
        able = f"({' && '.join(_transfer_abilities(job, named))})"
        yield f"({_SAME_FILE_SYSTEM} || {able})" if should == "IF_NEEDED" and may_share else able


def _transfer_abilities(job: JobDraft, named: set[str]) -> Iterator[str]:
    yield "TARGET.HasJobTransferPlugins" if job.has("TransferPlugins") else "TARGET.HasFileTransfer"
    if "hasperfileencryption" not in named and any(map(job.has, _ENCRYPTION_LISTS)):
        yield "TARGET.HasPerFileEncryption"
    if (
        job.has("TransferCheckpoint")
        or job.get("PreserveRelativePaths") is True
        or job.get("WhenToTransferOutput") == "ON_SUCCESS"
    ):
        yield 'versioncmp(split(TARGET.CondorVersion)[1], "8.9.7") >= 0'
    if "hasfiletransferpluginmethods" not in named:
        for method in values.words(job.string("WantTransferPluginMethods")):
            yield f'stringListIMember("{method}",TARGET.HasFileTransferPluginMethods)'


def _features(job: JobDraft, named: set[str]) -> Iterator[str]:
    if is_deferred(job):
        if universe(job) is not Universe.LOCAL:
            yield "TARGET.HasJobDeferral"
        yield _DEFERRAL_IS_NEAR
    if job.get("WantFTOnCheckpoint") is True and "hasselfcheckpointtransfers" not in named:
        yield "TARGET.HasSelfCheckpointTransfers"
    if written := job.string("CUDAVersion"):
        version = VERSION.fullmatch(written)
        if version is None:
            cause = f"`{shortened(written)}` is not a CUDA version"
            raise job.error(CUDA_VERSION, cause, "Write it like `12` or `12.4`.")
        major, minor = int(version[1]), int(version[2] or 0)
        job.set("CUDAVersion", major if major >= 1000 else major * 1000 + minor)
        yield "CUDAVersion <= TARGET.CUDAMaxSupportedVersion"
