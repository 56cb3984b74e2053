"""Knobs of the server's own account and its helpers."""

import re

from kuntur.errors import KunturError
from kuntur.formats.config.knob import Knob

SERVER_ACCOUNT = "kuntur"
FALLBACK_SERVER_ID = 60606  # in a range that neither useradd nor systemd hands out


def _ids(value: str) -> tuple[int, int] | None:
    if not value:
        return None
    found = re.fullmatch(r"([0-9]{1,10})\.([0-9]{1,10})", value)
    if not found or not all(0 < int(number) < 2**32 - 1 for number in found.groups()):
        raise KunturError(
            "is not the uid and gid of an account other than root",
            remedy="Write two numbers with a dot between them, as in 990.990.",
        )
    return int(found[1]), int(found[2])


CONDOR_IDS = Knob(
    "CONDOR_IDS",
    "$ENV(CONDOR_IDS:)",
    "Whom a shared server that root starts becomes. If unset, the account `kuntur`, or else "
    f"{FALLBACK_SERVER_ID}.{FALLBACK_SERVER_ID}.",
    kind="uid.gid",
    parse=_ids,
    restart=True,
    may_be_empty=True,
)
