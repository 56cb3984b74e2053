"""`kuntur up` and `kuntur down`. Not part of the public API."""

from collections.abc import Sequence

from msgspec import Struct

from kuntur.client import personal
from kuntur.client.locating import service_home
from kuntur.client.reconfiguring import reconfigure_server
from kuntur.client.transport import Transport
from kuntur.errors import PoolError
from kuntur.host.home import Home, Role


class UpReport(Struct, frozen=True):
    started: list[Role]
    applied: list[str]  # changed knobs that processes which were already running now use
    need_restart: list[str]
    warnings: list[str]


def personal_home() -> Home:
    """Refuses if the user's other commands would go to a shared pool."""
    transport = Transport.find()
    if not transport.is_personal:
        raise PoolError(
            f"`kuntur up` is for a personal pool, and your commands go to {transport.name}",
            remedy="`kuntur reconfig` changes that pool's settings. "
            "For a personal pool, set KUNTUR_HOME to another folder.",
        )
    return transport.home


def up(home: Home, settings: Sequence[str]) -> UpReport:
    """Save `KNOB=VALUE` settings, and return when the pool can take jobs. It then stays up."""
    home.create()
    warnings = personal.save_and_check(home, settings)
    home.stay_marker.touch()
    transport = Transport(home)
    started = transport.start_pool()
    changes = reconfigure_server(transport)
    return UpReport(started, changes.applied, changes.need_restart, warnings)


def service_elsewhere() -> Home | None:
    """The home of this user's running server or worker, which a bare `kuntur down` spares."""
    roles: tuple[Role, ...] = ("server", "worker")
    return next((home for role in roles if (home := service_home(role)).pid(role)), None)


def down(home: Home) -> list[Role]:
    """Stop the processes that are running, and name them. Running jobs go back to the queue."""
    if (home.is_shared() or home.is_joined()) and not home.is_ours():
        raise PoolError(
            f"{home.path} is a shared pool's home, which only its administrator can stop",
            remedy="To stop your own jobs, use `kuntur rm` or `kuntur hold`.",
        )
    personal.stop(home.companion())
    return personal.stop(home)
