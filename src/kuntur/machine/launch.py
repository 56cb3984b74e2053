"""Turn a job's ad into what the starter runs, and into the terms of its claim."""

import posixpath
import signal

from kuntur.classad import UNDEFINED, ClassAd
from kuntur.classad.shortcuts import has_any, keys
from kuntur.formats import transfer_plan as plan
from kuntur.formats.arguments import job_arguments
from kuntur.formats.environment import job_environment
from kuntur.machine import rendezvous
from kuntur.machine.claims import Terms
from kuntur.machine.containers import contain, is_for_engine
from kuntur.machine.identities import Identity
from kuntur.machine.settings import Settings, SlotSpec
from kuntur.machine.tooling import equip, mount_tools
from kuntur.model.jobs import Status
from kuntur.model.signals import signal_number
from kuntur.model.slots import SlotKind, amounts, devices
from kuntur.model.tickets import Exit
from kuntur.protocol.starter import Launch, Limits, Program
from kuntur.scheduler import accounting
from kuntur.scheduler.slot_ads import claimed_slot_ad, slot_id

_SCRATCH_VARIABLES = ("TMPDIR", "TMP", "TEMP", "APPTAINER_CACHEDIR", "SINGULARITY_CACHEDIR")
_NICE_USER = 19
_OF_ENDING = keys(
    "KillSig",
    "JobMaxVacateTime",
    "KillSigTimeout",
    "SuccessCheckpointExitBySignal",
    "SuccessCheckpointExitCode",
)
_LEAST_LIMITS = {"Memory": 128, "Disk": 1024}  # of a shared pool's job that was granted none


def prepare(
    key: str, terms: Terms, job: ClassAd, slot: SlotSpec, settings: Settings, now: float
) -> Launch:
    """Fills in `terms`, and changes `job` into the job's own view of itself.

    Raises NoAccountYet, or another KunturError if the ad makes no sense.
    """
    identity, is_shared = Identity(None), settings.identities is not None
    if settings.identities is not None:
        identity = settings.identities.choose(terms.server, terms.pool, job, slot.ad, slot.kind)
    terms.account = identity.account
    transfers = _transfers(job, slot, identity, settings)
    is_beside = not (is_shared or settings.is_a_pilot) and job.get("IsSpooled") is not True
    in_sandbox = _streams_in_sandbox(job, may_reach_server=is_beside) if transfers else {}
    _read_terms(terms, job, now)
    if transfers:
        plan.check_submit_side(job)
        terms.rules = plan.output_rules(job, list(dict.fromkeys(in_sandbox.values())))
        if terms.nodes:
            terms.rules.never.append(rendezvous.NODE_FILE)
    folder = terms.sandbox if transfers else job.string("Iwd", "/")

    def stream(attribute: str) -> str:
        if plan.is_shared(job, attribute):
            return f"{terms.sandbox}/{plan.stream_name(job, attribute)}"
        if attribute in in_sandbox:
            return f"{terms.sandbox}/{in_sandbox[attribute]}"
        if transfers and attribute == "In" and plan.travels(job, "In"):
            return f"{terms.sandbox}/{plan.stdin_name(job)}"
        if transfers and not plan.travels(job, attribute):
            return posixpath.join(folder, job.string(attribute, "") or plan.NO_FILE)
        return plan.submit_path(job, attribute)

    command = (plan.executable_name(job) if transfers else None) or job.string("Cmd", "")
    executable = posixpath.join(folder, command)
    program = Program(
        executable,
        [executable, *job_arguments(job)],
        _environment(job, terms, slot.kind, folder, settings),
        folder,
        stream("In"),
        stream("Out"),
        stream("Err"),
        # In a new sandbox they exist only if a checkpoint brought them.
        append=bool(in_sandbox)
        and all(a in in_sandbox or stream(a) == plan.NO_FILE for a in ("Out", "Err")),
        niceness=_NICE_USER if job.boolean("NiceUser", False) else 0,
        no_setuid=settings.no_setuid,
    )
    terms.stdout, terms.stderr = program.stdout, program.stderr
    files = _ad_files(job, terms, slot, settings, now)
    plain = Launch(
        key,
        terms.sandbox,
        files,
        program,
        terms.lease,
        "",
        _granted_limits(terms) if is_shared and slot.kind.is_vanilla else _limits(job, terms),
        account=identity.account,
        why_not_owner=identity.why_not_owner,
    )
    contained = contain(equip(plain, job, terms, settings), job, terms, slot, settings)
    return mount_tools(contained, settings)


def deferral_window(job: ClassAd, now: float) -> tuple[int, int] | None:
    start = job.integer("DeferralTime", None, now=now)
    return None if start is None else (start, start + job.integer("DeferralWindow", 0, now=now))


def _transfers(job: ClassAd, slot: SlotSpec, identity: Identity, settings: Settings) -> bool:
    if job.get("IsSpooled") is True:
        return True
    if not slot.kind.is_vanilla:
        return False
    # To share a file system with the submitter is of no use to a job that is someone else there,
    # or to one whose folder root's engine would have to mount.
    is_cut_off = bool(identity.why_not_owner) or (
        identity.account is not None and is_for_engine(job, slot.ad, settings.runtimes)
    )
    if is_cut_off:
        return job.string("ShouldTransferFiles", "").upper() != "NO"
    return plan.uses_transfer(job, slot.ad)


def _streams_in_sandbox(job: ClassAd, *, may_reach_server: bool) -> dict[str, str]:
    """A streamed one is written straight to its place, if the worker is beside the server."""
    direct = {
        plan.submit_path(job, attribute)
        for attribute in ("Out", "Err")
        if may_reach_server and job.boolean(f"Stream{attribute}", False)
        if plan.submit_path(job, attribute).startswith("/")  # and not a URL
    }
    return {
        attribute: plan.stream_name(job, attribute)
        for attribute in ("Out", "Err")
        if plan.travels(job, attribute) and plan.submit_path(job, attribute) not in direct
    }


def _read_terms(terms: Terms, job: ClassAd, now: float) -> None:
    when = job.string("WhenToTransferOutput", "").upper()
    terms.save_on_eviction = when == "ON_EXIT_OR_EVICT"
    if when == "ON_SUCCESS":
        terms.success_code = job.integer("JobSuccessExitCode", None)
    if not has_any(job, _OF_ENDING):
        return
    terms.kill_signal = signal_number(job.evaluate("KillSig", now=now)) or signal.SIGTERM.value
    wanted = job.integer("JobMaxVacateTime", job.integer("KillSigTimeout", None, now=now), now=now)
    if wanted is not None:
        terms.vacate_seconds = max(wanted, 0)
    if job.boolean("SuccessCheckpointExitBySignal", False):
        terms.checkpoint_exit = Exit(
            signal=signal_number(job.evaluate("SuccessCheckpointExitSignal"))
        )
    elif (code := job.integer("SuccessCheckpointExitCode", None)) is not None:
        terms.checkpoint_exit = Exit(code=code)


def _granted_limits(terms: Terms) -> Limits:
    """In a shared pool, however the request came about."""
    return Limits(*(terms.granted.get(name) or least for name, least in _LEAST_LIMITS.items()))


def _limits(job: ClassAd, terms: Terms) -> Limits:
    """In a personal pool, a request that the submit file left to the default is no limit."""
    defaults = job.string("DefaultRequests", "").split(",")

    def limit(name: str) -> int | None:
        was_asked = name not in defaults and job.get(f"Request{name}", UNDEFINED) is not UNDEFINED
        return (terms.granted.get(name) or None) if was_asked else None

    return Limits(limit("Memory"), limit("Disk"))


def _device_variables(terms: Terms, settings: Settings) -> dict[str, str]:
    """A job that was given no device sees none."""
    assigned = devices(terms.granted)
    variables = {f"_CONDOR_Assigned{name}": ",".join(ids) for name, ids in assigned.items()}
    for resource, names in settings.device_variables.items():
        for name in names:
            spellings = settings.device_spellings.get(name, {})
            variables[name] = ",".join(spellings.get(d, d) for d in assigned.get(resource, ()))
    return variables


def _environment(
    job: ClassAd, terms: Terms, kind: SlotKind, folder: str, settings: Settings
) -> dict[str, str]:
    environment = dict(settings.environment)
    if account := terms.account:
        home = account.home if account.is_owner else terms.sandbox
        environment = {"HOME": home, "USER": account.name, "LOGNAME": account.name} | environment
    elif settings.identities is not None:
        environment.setdefault("HOME", terms.sandbox)
    if kind.is_vanilla:
        environment |= dict.fromkeys(settings.thread_variables, str(terms.granted["Cpus"]))
    if path := job.string("DefaultPath", ""):
        environment.setdefault("PATH", path)
    environment |= job_environment(job)
    if account and not account.is_owner and terms.rules is not None:
        # `getenv` brings the owner's, and programs would fail to write there.
        owner = job.string("Owner", "")
        for name, own in (
            ("HOME", terms.sandbox),
            ("USER", account.name),
            ("LOGNAME", account.name),
        ):
            if posixpath.basename(environment[name]) == owner:
                environment[name] = own
    if kind.is_vanilla:
        # After the job's own, since `getenv` may have brought the submitter's CUDA_VISIBLE_DEVICES.
        environment |= _device_variables(terms, settings)
    if kind is SlotKind.SCHEDULER:
        environment["CONDOR_ID"] = str(terms.attempt.job)
    else:
        environment = dict.fromkeys(_SCRATCH_VARIABLES, terms.sandbox) | environment
    if terms.nodes:
        environment = rendezvous.introduce(environment, job, terms)
    return environment | {
        "BATCH_SYSTEM": "HTCondor",
        "_CONDOR_SCRATCH_DIR": terms.sandbox,
        "_CONDOR_JOB_AD": f"{terms.sandbox}/{plan.JOB_AD}",
        "_CONDOR_MACHINE_AD": f"{terms.sandbox}/{plan.MACHINE_AD}",
        "_CONDOR_JOB_IWD": folder,
        "_CONDOR_JOB_PIDS": "",
        "_CONDOR_SLOT": slot_id(terms.dynamic_slot) if kind.is_vanilla else "",
    }


def _ad_files(
    job: ClassAd, terms: Terms, slot: SlotSpec, settings: Settings, now: float
) -> dict[str, str]:
    accounting.note_claim(job, terms.dynamic_slot, settings.address, terms.granted, now)
    job["JobStatus"] = Status.RUNNING.value
    if terms.attempt.node is not None:
        job["Node"] = terms.attempt.node
    if terms.rules is not None:
        job["OrigIwd"], job["Iwd"] = job.get("Iwd", "/"), terms.sandbox
    machine = slot.ad
    if slot.kind.is_vanilla:
        for name in amounts(terms.granted):
            # Scripts read these with grep, and expect a number.
            if (amount := job.integer(f"Request{name}", None, slot.ad, now=now)) is not None:
                job[f"Request{name}"] = amount
        machine = claimed_slot_ad(
            slot.ad, slot.capacity, terms.dynamic_slot, terms.granted, job, now
        )
    return {plan.JOB_AD: job.to_old(), plan.MACHINE_AD: machine.to_old()}
