"""Mail about a job."""

from kuntur.errors import KunturError
from kuntur.formats.config import knobs
from kuntur.formats.mail_addresses import mail_addresses
from kuntur.formats.submit.declare import Kind, Topic
from kuntur.formats.submit.draft import JobDraft
from kuntur.model.jobs import Notification

TOPIC = Topic("Mail")

NOTIFICATION = TOPIC.add(
    "notification", "When to send mail: Never, Complete, Error, Always or Start.", "JobNotification"
)
NOTIFY_USER = TOPIC.add("notify_user", "The addresses, if not your own.", "NotifyUser", Kind.TEXT)
TOPIC.add("email_attributes", "Attributes to put in it.", "EmailAttributes", Kind.LIST)

_CHOICES = {choice.name: choice.value for choice in Notification}


def set_notification(job: JobDraft) -> None:
    chosen = job.choice(NOTIFICATION, _CHOICES)
    default = job.config[knobs.JOB_DEFAULT_NOTIFICATION].upper()
    when = _CHOICES.get(default, 0) if chosen is None else chosen
    job.set("JobNotification", when)
    if not (addresses := job.text(NOTIFY_USER)):
        return
    if when == Notification.NEVER:
        if chosen is None:
            job.warn(NOTIFY_USER, "no mail is sent without a line such as `notification = Error`.")
        return
    if addresses.strip().lower() in ("never", "false"):
        job.warn(NOTIFY_USER, "mail goes to a user of that name. For none: `notification = Never`.")
    try:
        mail_addresses(addresses)
    except KunturError as error:
        raise job.error(NOTIFY_USER, f"in `notify_user`, {error.cause}", error.remedy) from None
