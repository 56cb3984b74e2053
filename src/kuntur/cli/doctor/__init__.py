"""`kuntur doctor`."""

import sys

import click

from kuntur.cli import options, output
from kuntur.cli.doctor import link, machine
from kuntur.cli.doctor.checks import Check
from kuntur.protocol.codec import encode

_STYLES: dict[str, output.Style] = {"ok": "green", "warning": "yellow", "fault": "red"}


@click.command("doctor")
@options.as_json
def command(as_json: bool) -> int:
    """Check this machine and its link to the pool, and say how to mend what is wrong.

    It tries the configuration, cgroups, container runtimes and the disks, then the server, its
    clock and its certificate. It starts no pool. The exit status is 1 if there is a fault, and 0
    if there are only warnings.

    \b
    Examples:
      kuntur doctor
      kuntur doctor --json
    """
    home = link.home_in_use()
    checks: list[Check] = []
    for group in (machine.checks(home), link.checks(home)):
        for check in group:
            checks.append(check)
            if not as_json:
                _show(check)
    if as_json:
        output.say(encode(checks).decode())
    return int(any(check.verdict == "fault" for check in checks))


def _show(check: Check) -> None:
    verdict = output.styled(f"{check.verdict:7}", _STYLES[check.verdict], sys.stdout)
    indent = " " * 24
    finding = output.wrapped(sys.stdout, output.printable(check.finding), indent)
    print(f"{verdict}  {check.name:13}  {finding.removeprefix(indent)}", flush=True)
    if check.remedy:
        output.say(output.wrapped(sys.stdout, check.remedy, indent))
