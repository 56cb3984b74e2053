"""Knobs of the site's job policy, mail and the history."""

import re
from typing import TYPE_CHECKING, NamedTuple

from kuntur.errors import KunturError
from kuntur.formats.config import knob

if TYPE_CHECKING:
    from kuntur.classad import Expr


class SitePolicyKnobs(NamedTuple):
    """Each of the first two also takes the endings _REASON and _SUBCODE."""

    nameless: "knob.Knob[Expr | None]"
    named: "knob.Knob[Expr | None]"
    names: knob.Knob[tuple[str, ...]]


def _site_policy(verb: str, effect: str) -> SitePolicyKnobs:
    name = f"SYSTEM_PERIODIC_{verb}"
    more = f"One more like {name}. With the ending _REASON or _SUBCODE, either gives that detail."
    return SitePolicyKnobs(
        knob.optional(knob.expression(name, "", f"{effect} for which it is true.")),
        knob.optional(knob.expression(f"{name}_<name>", "", more)),
        knob.words(f"{name}_NAMES", "", f"The {name}_<name> that apply, in order."),
    )


SITE_POLICIES = {
    "HOLD": _site_policy("HOLD", "Holds each job"),
    "RELEASE": _site_policy("RELEASE", "Releases each job, but for those that a user held,"),
    "REMOVE": _site_policy("REMOVE", "Removes each job"),
    "VACATE": _site_policy("VACATE", "Evicts each running job"),
}


def _shaped(name: str, default: str, summary: str, pattern: str, example: str) -> knob.Knob[str]:
    def parse(value: str) -> str:
        if value and not re.fullmatch(pattern, value):
            raise KunturError("cannot be used", remedy=f"Give {example}.")
        return value

    return knob.Knob(name, default, summary, kind="text", parse=parse, may_be_empty=True)


MAIL = knob.text(
    "MAIL", "/usr/bin/mail", "The program that sends mail, run as `MAIL -s SUBJECT ADDRESS...`."
)
SENDMAIL = knob.text(
    "SENDMAIL", "", "A program to use instead of MAIL, run as `SENDMAIL -t -i` with headers."
)
MAIL_FROM = _shaped(
    "MAIL_FROM", "", "The sender of mail.", r"[^\x00-\x1f]+", "an address on one line"
)
EMAIL_DOMAIN = _shaped(
    "EMAIL_DOMAIN",
    "",
    "The domain for an address that has none. If unset, that of the job's user.",
    r"[A-Za-z0-9_][A-Za-z0-9_.-]*",
    "a domain such as example.org, without an @",
)
EMAIL_SIGNATURE = knob.text("EMAIL_SIGNATURE", "", "A line that ends each mail.")
MAIL_TIMEOUT = knob.real(
    "MAIL_TIMEOUT", 60, "The seconds after which the mail program is killed.", minimum=0.1
)
JOB_DEFAULT_NOTIFICATION = _shaped(
    "JOB_DEFAULT_NOTIFICATION",
    "Never",
    "When to send mail about a job that has no `notification`.",
    "(?i)never|always|complete|error|start",
    "Never, Always, Complete, Error or Start",
)

MAX_HISTORY_DAYS = knob.optional(
    knob.real(
        "MAX_HISTORY_DAYS",
        "",
        "The days for which the history keeps a job. If unset, there is no limit.",
        minimum=0,
    )
)
MAX_HISTORY_JOBS = knob.optional(
    knob.integer(
        "MAX_HISTORY_JOBS",
        "",
        "The number of latest jobs that the history keeps. If unset, there is no limit.",
        minimum=0,
    )
)
