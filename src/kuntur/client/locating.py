"""Which pool a command means, and the token that `kuntur login` saves."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from kuntur.errors import KunturError, PoolError
from kuntur.host.home import SYSTEM_HOME, Home, Role

if TYPE_CHECKING:
    from kuntur.host.remote import RemoteEndpoint


class Place(NamedTuple):
    home: Home  # whose configuration applies, even to a pool that is reached by a token
    remote: "RemoteEndpoint | None" = None
    origin: str = ""  # where the token came from


def locate(home: str | os.PathLike[str] | None = None, token: str | None = None) -> Place:
    if token is not None:
        return _by_token(Home(home), token, "token=")
    if token := os.environ.get("KUNTUR_TOKEN"):
        return _by_token(Home(home), token, "KUNTUR_TOKEN")
    is_named = bool(home or os.environ.get("KUNTUR_HOME"))
    chosen = Home(home)
    if is_named and chosen.is_shared():
        return Place(chosen)
    saved = login_file(home)
    if (token := _read(saved)) is not None:
        return _by_token(chosen, token, str(saved))
    if not is_named and not chosen.is_shared() and Home(SYSTEM_HOME).is_shared():
        return Place(Home(SYSTEM_HOME))
    return Place(chosen)


def login_file(home: str | os.PathLike[str] | None = None) -> Path:
    """A named home has a login of its own, so that KUNTUR_HOME alone tells pools apart."""
    if home or os.environ.get("KUNTUR_HOME"):
        return Home(home).path / "token"
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return Path(folder, "kuntur", "token")


def _read(file: Path) -> str | None:
    if not os.path.exists(file):
        return None
    try:
        with file.open(errors="replace") as stream:
            owner = os.fstat(stream.fileno()).st_uid
            if owner in (os.geteuid(), 0):
                return stream.read(2**12)
            cause = f"it belongs to another user (uid {owner})"  # who would be sent our jobs
    except OSError as error:
        cause = error.strerror or str(error)
    raise PoolError(
        f"cannot use the saved token {file}: {cause}",
        remedy="Delete it, or set KUNTUR_HOME to a folder of your own.",
    )


def _by_token(home: Home, token: str, origin: str) -> Place:
    from kuntur.host.remote import endpoint_of

    try:
        return Place(home, endpoint_of(token, home), origin)
    except KunturError as error:
        error.where = origin
        raise


def service_home(role: Role) -> Home:
    """Of `kuntur server` or `kuntur worker`."""
    if os.environ.get("KUNTUR_HOME"):
        return Home()
    if os.geteuid() == 0:
        return Home(SYSTEM_HOME)
    # The user's commands find a server in the usual home. A worker leaves that to a personal pool.
    return Home() if role == "server" else Home(Home().path / "worker")
