"""What a job asks of its slot: cores, memory, disk, GPUs and resources that a site defines."""

import re
from collections.abc import Iterator
from functools import partial

from kuntur.classad import UNDEFINED, all_of, parse, unparse
from kuntur.classad.ad import Stored
from kuntur.formats.config import knobs
from kuntur.formats.submit import values
from kuntur.formats.submit.declare import Command, Kind, Topic
from kuntur.formats.submit.draft import JobDraft, Step
from kuntur.formats.submit.spelling import closest
from kuntur.formats.submit.topics.growth import DISK_GROWTH, MEMORY_GROWTH, Growth
from kuntur.formats.submit.unit_slips import unit_slip

TOPIC = Topic("Resources")
add = TOPIC.add

CPUS = add("request_cpus", "How many cores the job needs.", "RequestCpus")
MEMORY = add("request_memory", "How much memory, in MiB if bare.", "RequestMemory")
DISK = add("request_disk", "How much disk, in KiB if bare.", "RequestDisk")
GPUS = add("request_gpus", "How many GPUs.", "RequestGPUs")
_gpu_command = partial(add, needs="with `request_gpus`")
REQUIRE_GPUS = _gpu_command("require_gpus", "What each GPU must satisfy.", "RequireGPUs")
MIN_CAPABILITY = _gpu_command(
    "gpus_minimum_capability", "The lowest compute capability.", "GPUsMinCapability"
)
MAX_CAPABILITY = _gpu_command(
    "gpus_maximum_capability", "The highest compute capability.", "GPUsMaxCapability"
)
MIN_GPU_MEMORY = _gpu_command(
    "gpus_minimum_memory", "The least memory on each GPU, in MiB if bare.", "GPUsMinMemory"
)
MIN_RUNTIME = _gpu_command(
    "gpus_minimum_runtime", "The CUDA version that the driver must support.", "GPUsMinRuntime"
)
CUDA_VERSION = add("cuda_version", "The CUDA version that the job uses.", "CUDAVersion", Kind.TEXT)
IMAGE_SIZE = add("image_size", "An estimate of the job's memory, in KiB if bare.", "ImageSize")

_PREFIX = "request_"
_BUILT_IN = (CPUS.name, MEMORY.name, DISK.name, GPUS.name)
# HTCondor knows these for mistakes, and makes no resource of them.
NOT_RESOURCES = {
    "request_cpu": CPUS.name,
    "request_gpu": GPUS.name,
    "request_gpu_memory": MIN_GPU_MEMORY.name,
    "request_gpus_memory": MIN_GPU_MEMORY.name,
}
_OTHER_WORDS = {"mem": "memory", "ram": "memory", "core": "cpus", "cores": "cpus"}
_GPU_LIMITS = (
    (MIN_CAPABILITY, "Capability", ">="),
    (MAX_CAPABILITY, "Capability", "<="),
    (MIN_GPU_MEMORY, "GlobalMemoryMb", ">="),
    (MIN_RUNTIME, "MaxSupportedVersion", ">="),
)
VERSION = re.compile(r"\s*([0-9]{1,9})(?:\.([0-9]{1,2}))?\s*")
_SIZE_REMEDY = "Write a number with K, M, G or T, like `2GB`, or a ClassAd expression."


def _request(job: JobDraft, command: Command, default: str | None) -> str | None:
    """The request as written, or else the pool's default. `undefined` asks for nothing."""
    text = job.text(command) or (None if job.has(command.attribute) else default)
    return None if not text or text.strip().lower() == "undefined" else text


def set_cpus(job: JobDraft) -> None:
    if text := _request(job, CPUS, job.config[knobs.JOB_DEFAULT_REQUESTCPUS]):
        job.set(CPUS.attribute, _amount(job, CPUS, text, "Write a number of cores, like `4`."))


def set_memory(job: JobDraft) -> None:
    _set_size(job, MEMORY, job.config[knobs.JOB_DEFAULT_REQUESTMEMORY], MEMORY_GROWTH)


def set_disk(job: JobDraft) -> None:
    _set_size(job, DISK, job.config[knobs.JOB_DEFAULT_REQUESTDISK], DISK_GROWTH)


def _set_size(job: JobDraft, command: Command, default: str | None, growth: Growth) -> None:
    text = _request(job, command, default)
    if text is None:
        return
    first, _, later = text.partition(",")
    amount = values.size(first, growth.unit)
    if amount is None:
        job.set(command.attribute, _amount(job, command, text, _SIZE_REMEDY))
    else:
        job.set(command.attribute, amount)
        growth.set(job, command, later)
        if (slip := unit_slip(command.name, first, growth.unit)) and job.text(command):
            job.warn(command, slip)


def note_defaults(job: JobDraft) -> None:
    """A personal pool enforces only the requests that the description itself makes."""
    left = [
        command.attribute.removeprefix("Request")
        for command in (MEMORY, DISK)
        if not job.text(command) and not _is_defined(job, command.attribute)
    ]
    if left and not job.setting.dry_run:
        job.set("DefaultRequests", ",".join(left))


def _is_defined(job: JobDraft, attribute: str) -> bool:
    return job.defines(attribute) or job.defines(f"MY.{attribute}") or job.defines(f"+{attribute}")


def _amount(job: JobDraft, command: Command, text: str, remedy: str) -> Stored:
    amount = job.parse(command, text, remedy)
    if isinstance(amount, str):
        job.warn(command, f"`{command.name}` is in quotes, so no machine can match it. {remedy}")
    return amount


def set_gpus(job: JobDraft) -> None:
    if text := _request(job, GPUS, job.config[knobs.JOB_DEFAULT_REQUESTGPUS]):
        job.set(GPUS.attribute, _amount(job, GPUS, text, "Write a number of GPUs, like `1`."))
    if not job.has(GPUS.attribute):
        return
    for command in (REQUIRE_GPUS, MIN_CAPABILITY, MAX_CAPABILITY):
        job.copy_expression(command)
    if text := job.text(MIN_GPU_MEMORY):
        mib = values.size(text, values.MIB)
        memory = job.parse(MIN_GPU_MEMORY, text, _SIZE_REMEDY) if mib is None else mib
        job.set(MIN_GPU_MEMORY.attribute, memory)
    if version := VERSION.fullmatch(job.text(MIN_RUNTIME) or ""):
        major, minor = int(version[1]), int(version[2] or 0)
        is_encoded = version[2] is None and major > 1000
        job.set(MIN_RUNTIME.attribute, major if is_encoded else major * 1000 + minor * 10)
    else:
        job.copy_expression(MIN_RUNTIME)


def set_gpu_requirements(job: JobDraft) -> None:
    """Fold the `gpus_*` limits into RequireGPUs, unless it tests the same property itself."""
    if not job.has(GPUS.attribute):
        return
    written = job.get(REQUIRE_GPUS.attribute)
    tested = values.names_in(written)
    clauses = []
    for command, gpu_property, comparison in _GPU_LIMITS:
        if not job.has(command.attribute):
            continue
        if gpu_property.lower() in tested:
            job.warn(
                command, f"`{command.name}` has no effect: `require_gpus` tests {gpu_property}."
            )
        else:
            clauses.append(f"{gpu_property} {comparison} {command.attribute}")
    if clauses:
        if written is not None:
            clauses.insert(0, unparse(written))
        job.set(REQUIRE_GPUS.attribute, all_of(*map(parse, clauses)))


def custom_request_steps(names: list[str]) -> Iterator[Step]:
    """A step for each `request_NAME` that asks for a resource of the site's own."""
    for name in names:
        key, resource = name.lower(), name[len(_PREFIX) :]
        is_custom = key.startswith(_PREFIX) and key not in _BUILT_IN and key not in NOT_RESOURCES
        if is_custom and len(resource) > 1 and not resource.startswith("_"):
            yield partial(_set_custom_request, Command(name), resource)


def _set_custom_request(command: Command, resource: str, job: JobDraft) -> None:
    text = job.text(command)
    if text is None:
        return
    meant = _OTHER_WORDS.get(resource.lower())
    meant = meant or closest(resource, [name.removeprefix(_PREFIX) for name in _BUILT_IN])
    if meant is None:
        job.set(f"Request{resource}", job.parse(command, text))
        return
    # HTCondor would refuse `request_memroy = 2GB`, for a custom resource takes no units.
    sized = values.integer(text) is None and values.size(text, values.MIB) is not None
    if sized:
        outcome = "is ignored"
    else:
        job.set(f"Request{resource}", amount := job.parse(command, text))
        waits = amount is not UNDEFINED and amount != 0
        outcome = f"makes the job wait for a machine that has a resource called {resource}"
        outcome = outcome if waits else "is ignored"
    job.warn(command, f"`{command.name}` {outcome}; did you mean `{_PREFIX}{meant}`?")


def set_image_size(job: JobDraft) -> None:
    estimate = job.size(IMAGE_SIZE, values.KIB)
    if estimate is not None:
        job.set("ImageSize", estimate)
    elif not job.has("ImageSize"):
        job.set("ImageSize", job.get("ExecutableSize") or 0)
