"""The requests of `kuntur pilots`. Not part of the public API."""

import contextlib
import os
import re

from kuntur.client.transport import Transport
from kuntur.errors import PoolError
from kuntur.protocol import pilots
from kuntur.protocol.codec import Decoder
from kuntur.protocol.pilots import ROUTE, Added, Listed, Recipe

_COMMANDS = {"slurm": "sbatch", "htcondor": "condor_submit"}
# Not those that say which job of Slurm this shell is in.
_PASSED_ON = re.compile(
    r"PATH|PYTHONPATH|LD_LIBRARY_PATH|CONDOR_CONFIG|SLURM_CONF\w*"
    r"|SBATCH_(?!WAIT$|ARRAY_INX$|CLUSTERS$)\w+"  # whose options are refused
)


def find_programs(system: pilots.System) -> str:
    """The first folder on the PATH with that system's own commands, and not Kuntur's shims."""
    for folder in map(os.path.abspath, os.get_exec_path()):
        command = os.path.join(folder, _COMMANDS[system])
        if os.access(command, os.X_OK) and not _says(command, b"`kuntur shims`"):
            return folder
    raise PoolError(
        f"{pilots.SYSTEM_NAMES[system]}'s {_COMMANDS[system]} is not on the PATH",
        remedy="Add the pilots in a shell from which you can submit to it.",
    )


def commands_environment() -> dict[str, str]:
    found = {name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)}
    if _says(found.get("CONDOR_CONFIG", ""), b"`kuntur bindings`"):  # it leads back to Kuntur
        del found["CONDOR_CONFIG"]
    return found


def add(recipe: Recipe) -> Added:
    transport = Transport.find()
    transport.keep_pool_running()
    return transport.call("POST", ROUTE, recipe, Decoder[Added](Added), repeatable=False)


def listing() -> list[Listed]:
    return Transport.find().call("GET", ROUTE, None, Decoder[list[Listed]](list[Listed]))


def remove(name: str, *, is_peaceful: bool) -> Listed:
    route = f"{ROUTE}/{name}" + "?peaceful" * is_peaceful
    return Transport.find().call("DELETE", route, None, Decoder[Listed](Listed), repeatable=False)


def _says(file: str, mark: bytes) -> bool:
    with contextlib.suppress(OSError), open(file, "rb") as stream:
        return mark in stream.read(1000)
    return False
