"""Which of a job's events its owner wants to hear of by mail, and what to say of each."""

from msgspec import Struct

from kuntur.classad import unparse
from kuntur.formats.node_files import as_written
from kuntur.model import events
from kuntur.model.ids import JobId
from kuntur.model.jobs import HoldCode, Notification
from kuntur.model.tickets import Exit, Who
from kuntur.scheduler.jobs import Job

_LONGEST_TEXT = 2000
_MOST_ATTRIBUTES = 50
_ASKED_FOR = (HoldCode.UserRequest, HoldCode.SubmittedOnHold)


class Letter(Struct, frozen=True, omit_defaults=True):
    """The job as it was at the event. All of the text may be a user's."""

    job: JobId
    user: str
    to: str  # as the job has it; empty for its user
    action: str  # what ends the subject
    news: str
    command: str = ""
    batch: str = ""
    folder: str = ""
    attributes: list[str] = []


def letter_for(job: Job, event: events.JobEvent, now: float) -> Letter | None:
    if not isinstance(event, events.Terminated | events.Held | events.Aborted | events.Executing):
        return None
    if job.cluster.gang is not None and job.id.proc:
        return None  # the letter about its first job speaks for all
    if (occasion := _occasion(job, event, now)) is None:
        return None

    def text(name: str) -> str:
        return as_written(job.text(name, now))[:_LONGEST_TEXT]

    names = text("EmailAttributes").replace(",", " ").split()[:_MOST_ATTRIBUTES]
    return Letter(
        job.id,
        job.cluster.user,
        text("NotifyUser"),
        occasion[0],
        occasion[1][:_LONGEST_TEXT],
        command=f"{text('Cmd')} {text('Arguments') or text('Args')}".strip(),
        batch=text("JobBatchName"),
        folder=text("Iwd"),
        attributes=[
            f"{name} = {unparse(job.ad[name], old=True)}"[:_LONGEST_TEXT]
            for name in names
            if name in job.ad
        ],
    )


def _occasion(job: Job, event: events.JobEvent, now: float) -> tuple[str, str] | None:
    when = job.integer("JobNotification", Notification.NEVER, now)
    match event:
        case events.Executing() if (
            when == Notification.START and job.integer("NumJobStarts", 1, now) <= 1
        ):
            return "", f"has started on {job.text('RemoteHost', now) or 'the server'}"
        case events.Terminated():
            if when in (Notification.ALWAYS, Notification.COMPLETE) or (
                when == Notification.ERROR and job.has_failed(now)
            ):
                if event.signal is not None:
                    return "", str(Exit(signal=event.signal))
                return "", f"exited normally with status {event.exit_code}"
        case events.Held() if event.code not in _ASKED_FOR:
            is_error = event.code != HoldCode.JobPolicy or job.has_failed(now)
            if when == Notification.ALWAYS or (when == Notification.ERROR and is_error):
                return "put on hold", f"is being put on hold: {event.reason}"
        case events.Aborted() if when == Notification.ALWAYS:
            if any(each.what == "removed" and each.cause.who is Who.POLICY for each in job.moments):
                return "removed", f"is being removed: {event.reason}"
    return None
