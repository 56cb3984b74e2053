"""Explain a job that is on a machine: starting, running or suspended."""

from kuntur.formats import words
from kuntur.formats.transfer_plan import NO_FILE
from kuntur.model.events import TransferStage
from kuntur.model.slots import Activity
from kuntur.model.tickets import Cause, Who
from kuntur.protocol.link import COMPANION_PREFIX
from kuntur.protocol.why import Finding
from kuntur.scheduler.explain.diagnosis import (
    Command,
    Diagnosis,
    Remedy,
    amount,
    expression_findings,
    in_sentence,
)
from kuntur.scheduler.jobs import Attempt, Job

CONTINUE = Remedy("To let it go on:", [Command("kuntur continue")])
LEAVING = {
    Activity.RETIRING: "has to leave once its retirement time is over",
    Activity.VACATING: "has been told to leave",
    Activity.KILLING: "is being killed",
}


def starting(job: Job, attempt: Attempt, now: float) -> Diagnosis:
    waited = now - attempt.offered_at
    evidence = [Finding(f"It was sent there {words.fine_duration(waited)} ago.")]
    start = job.integer("DeferralTime", 0, now)
    if _is_receiving(attempt):
        rate = words.byte_size(attempt.bytes_in / max(waited, 1))
        text = f"{attempt.bytes_in:,} bytes have been sent, at {rate} a second."
        evidence.append(Finding(text, values={"BytesSoFar": str(attempt.bytes_in)}))
    if start > now:
        evidence.append(Finding(f"Its `deferral_time` is {words.duration(start - now)} from now."))
    remedy = Remedy("Nothing. It counts as running once its program has started.")
    cause = f"It is starting on {attempt.worker}: {step_of(job, attempt, now)}."
    return Diagnosis(cause, evidence, [remedy])


def step_of(job: Job, attempt: Attempt, now: float) -> str:
    """What is being done before its program starts."""
    if attempt.stop is not None:
        return f"it is being stopped ({in_sentence(attempt.stop.cause.reason)})"
    if attempt.dynamic_slot is None:
        return "the worker has yet to accept it"
    if attempt.transfer_stage == TransferStage.INPUT_QUEUED:
        return "it waits in the server's queue to transfer its input files (MAX_CONCURRENT_UPLOADS)"
    if _is_receiving(attempt):
        return f"its input files are being transferred, {_share_sent(job, attempt, now)} so far"
    return in_sentence(attempt.step) or "its sandbox is being set up"


def _is_receiving(attempt: Attempt) -> bool:
    is_busy_otherwise = attempt.stop is not None or attempt.step
    return attempt.transfer_stage == TransferStage.INPUT_STARTED and not is_busy_otherwise


def _share_sent(job: Job, attempt: Attempt, now: float) -> str:
    sent, whole = attempt.bytes_in, job.integer("TransferInputSizeMB", 0, now) * 2**20
    return words.byte_size(sent) + f" of about {words.byte_size(whole)}" * (0 < whole >= sent)


def running(job: Job, attempt: Attempt, now: float) -> Diagnosis:
    took = words.fine_duration(now - (attempt.started_at or now))
    cause = f"Its program has been running on {attempt.worker} for {took}"
    evidence = [_usage(attempt)]
    if attempt.ticket or attempt.transfer_stage >= TransferStage.OUTPUT_STARTED:
        cause = f"Its files are being sent back from {attempt.worker}"
    elif attempt.transfer_stage == TransferStage.OUTPUT_QUEUED:
        cause = (
            "Its program has ended, and it waits in the server's queue to transfer its output "
            "files (MAX_CONCURRENT_DOWNLOADS)"
        )
    elif attempt.stop is not None:
        cause += f", and is being stopped: {in_sentence(attempt.stop.cause.reason)}"
    elif (leaving := LEAVING.get(attempt.activity)) and (change := _last_change(attempt)):
        cause += f", and {leaving}: {in_sentence(change.reason)}"
        evidence[:0] = expression_findings(change.evidence)
    remedies = [Remedy("To see its output:", [f"kuntur tail {job.id}"])] * has_output(job, now)
    return Diagnosis(f"{cause}.", evidence, remedies)


def has_output(job: Job, now: float) -> bool:
    return job.text("Out", now) not in ("", NO_FILE)


def suspended(attempt: Attempt) -> Diagnosis:
    change = _last_change(attempt) or Cause(Who.MACHINE, "no reason was given")
    evidence = [*expression_findings(change.evidence), _usage(attempt)]
    if change.who is Who.USER:
        what, remedy = "A user suspended it", CONTINUE
    else:
        text = "It goes on when the machine's CONTINUE is true. To have it start again instead:"
        what, remedy = "It was suspended", Remedy(text, [Command("kuntur vacate")])
    cause = f"{what} on {attempt.worker}: {in_sentence(change.reason)}."
    return Diagnosis(cause, evidence, [remedy])


def out_of_contact(found: Diagnosis, attempt: Attempt, now: float) -> Diagnosis:
    if attempt.lost_at is None:
        return found
    since, left = words.duration(now - attempt.lost_at), words.duration(attempt.given_up_at - now)
    cause = f"It is out of contact: nothing has been heard from {attempt.worker} for {since}."
    lease = (
        f"Its lease ends in {left} ({words.duration(attempt.lease)} and a margin). Until then it "
        "may go on running. By then it has been killed, and so can be tried again."
    )
    evidence = [Finding(lease), Finding(f"The last that was heard: {in_sentence(found.cause)}")]
    if attempt.is_remote or attempt.worker.startswith(COMPANION_PREFIX):
        remedy = Remedy(f"Wait, or have the worker on {attempt.worker} and its network checked.")
    else:
        remedy = Remedy("To start the worker again:", ["kuntur up"])
    return found._replace(cause=cause, evidence=[*evidence, *found.evidence], remedies=[remedy])


def _last_change(attempt: Attempt) -> Cause | None:
    return attempt.moments[-1].cause if attempt.moments else None


def _usage(attempt: Attempt) -> Finding:
    usage, granted = attempt.usage, attempt.granted
    details = []
    if seconds := usage.cpu_seconds:
        details.append(f"CPU so far: {words.fine_duration(seconds)}")
    if usage.peak_memory_kib:
        details.append(f"Peak memory: {amount('Memory', usage.peak_memory_kib / 1024)}")
    if "Cpus" not in granted:
        return Finding("It runs beside the server, outside any slot.", details)
    has = f"{amount('Cpus', granted['Cpus'])} and {amount('Memory', granted['Memory'])} of memory"
    return Finding(f"Its slot, {attempt.slot_name}, has {has}.", details)
