"""Write the mail about a job: its addresses, its subject and its body."""

import textwrap
import time
from collections.abc import Iterator
from typing import NamedTuple

from kuntur.errors import KunturError
from kuntur.formats.mail_addresses import mail_addresses
from kuntur.host.logs import spelled_out
from kuntur.protocol.why import Explanation
from kuntur.scheduler.notification import Letter

# A mail program reads a long line in pieces, and takes each for a line.
_WIDEST = 240
_LONGEST_LINE = 4000
_PAST_TENSE = {"failed": "failed", "succeeded": "succeeded", "removed": "was removed"}


class Message(NamedTuple):
    to: list[str]
    subject: str
    body: str


def compose(
    letter: Letter, why: Explanation | None, *, host: str, domain: str, signature: str
) -> Message:
    """Raises a KunturError if there is no address at all."""
    owner, _, own_domain = letter.user.rpartition("@")
    lines = [f'This is an automated email from Kuntur on machine "{host}". Do not reply.', ""]
    try:
        names = mail_addresses(letter.to)
    except KunturError as error:
        names = []
        lines += [f"It goes to you, since in `notify_user` {error.cause}.", ""]
    full = (name if "@" in name else f"{name}@{domain or own_domain}" for name in names or [owner])
    to = mail_addresses(",".join(dict.fromkeys(full)))
    lines += [f"Condor job {letter.job}", f"  {letter.command}"]
    lines += [f"  from batch {letter.batch}"] * bool(letter.batch)
    lines += [f"  submitted from directory {letter.folder}", letter.news]
    if why is not None:
        lines += ["", f"This is what `kuntur why {letter.job}` says.", "", *_explanation(why)]
    for more in (letter.attributes, [signature] * bool(signature)):
        lines += ["", *more] if more else []
    body = "".join(f"{piece}\n" for line in lines for piece in _harmless(line))
    return Message(to, f"[Condor] Condor Job {letter.job} {letter.action}".rstrip(), body)


def _explanation(why: Explanation) -> Iterator[str]:
    yield f"Job {why.job} {_PAST_TENSE.get(why.state, f'is {why.state}')}."
    yield why.cause
    yield from ["", "Evidence"] * bool(why.evidence)
    for finding in why.evidence:
        text = finding.text
        if finding.path and finding.job:
            text = text.replace(finding.job, f"{finding.job} ({finding.path})", 1)
        yield f"  {text}"
        yield from (f"    {detail}" for detail in finding.details)
        yield from (f"    | {line}" for line in finding.tail or ())
    yield from ["", "What to do"] * bool(why.advice)
    for advice in why.advice:
        yield f"  {advice.text}"
        yield from (f"      {line}" for line in (*advice.submit_lines, *advice.commands))
    yield from ["", "Timeline"] * bool(why.timeline)
    for each in why.timeline:
        attempt = "" if each.attempt is None else f"attempt {each.attempt} on {each.machine}: "
        when = time.localtime(min(max(each.when, 0), 2**35))
        yield f"  {time.strftime('%Y-%m-%d %H:%M:%S %Z', when)}  {attempt}{each.text}"


def _harmless(line: str) -> list[str]:
    """To a mail program, a line that begins with `~` is a command, and one with `.` the end."""
    shown = spelled_out(line[:_LONGEST_LINE])
    if shown.startswith(("~", ".")):
        shown = f" {shown}"
    return textwrap.wrap(shown, _WIDEST, subsequent_indent="      ") if shown[_WIDEST:] else [shown]
