"""What a check finds."""

from typing import Literal

from msgspec import Struct

from kuntur.errors import KunturError


class Check(Struct, frozen=True):
    """With a warning jobs still run, and with a fault they may not."""

    name: str
    verdict: Literal["ok", "warning", "fault"]
    finding: str
    remedy: str = ""


def fault(name: str, error: KunturError) -> Check:
    finding = f"{error.where}: {error.cause}" if error.where else error.cause
    return Check(name, "fault", finding, error.remedy or "Correct that, and try again.")
