"""A pilot's program: a worker with a home of its own, which lasts as long as another system's job.

It reads its orders on stdin. A signal ends the worker at once, before it can report the jobs that
the same signal has killed. The server then learns from that system what happened.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time

from kuntur.errors import KunturError
from kuntur.formats.config.saving import save_settings
from kuntur.host.home import Home, replace_file
from kuntur.host.spawning import daemon_command, daemon_environment
from kuntur.protocol import pilots
from kuntur.protocol.codec import Decoder
from kuntur.worker.grants import granted
from kuntur.worker.posts import Duty, tokens_file

_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
_STARTER_SECONDS = 10
_NOT_INHERITED = ("KUNTUR_CONFIG", "KUNTUR_HOME", "_CONDOR_", "CONDOR_CONFIG")


def main() -> int:
    began, orders = time.time(), Decoder[pilots.Orders](pilots.Orders)(sys.stdin.buffer.read())
    settings = _settings(orders, began)
    for name in [name for name in os.environ if name.upper().startswith(_NOT_INHERITED)]:
        del os.environ[name]
    home = Home(tempfile.mkdtemp(prefix="kuntur-"))
    for number in _SIGNALS:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        home.create()
        home.path.chmod(0o711)  # as root's jobs may have other accounts
        save_settings(home.path, settings)
        duty = Duty.PILOT if orders.is_personal else Duty.JOINED
        replace_file(tokens_file(home, duty), f"{orders.token}\n", 0o600)
        return _run(home, duty)
    finally:
        shutil.rmtree(home.path, ignore_errors=True)


def _settings(orders: pilots.Orders, began: float) -> list[str]:
    recipe, grant = orders.recipe, granted(orders.recipe)
    if not grant.has_gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    limit = min(began + recipe.seconds, time.time() + grant.seconds)
    vacate = pilots.vacate_seconds(recipe.seconds)
    settings = [f"NUM_CPUS={grant.cpus}", f"MEMORY={grant.memory}"]
    settings += [f"DISK={grant.disk}", "INPUT_CACHE_MB=0"] if grant.disk else []
    settings += [f"STARTD_NAME={orders.name.removeprefix('kuntur-')}"]
    settings += [f"UID_DOMAIN={orders.uid_domain}", f"MachineMaxVacateTime={vacate // 2}"]
    if os.path.exists(orders.landmark):
        settings += [f"FILESYSTEM_DOMAIN={orders.filesystem_domain}"]
    return [
        *settings,
        *recipe.settings,
        f'Pilots="{recipe.name}"',
        f'PilotName="{orders.name}"',
        f"PilotEndsAt={int(limit) - vacate}",
        f"PilotLastCall={2 * vacate}",
        f"PilotIdleSeconds={recipe.idle_seconds}",
        "STARTD_ATTRS=$(STARTD_ATTRS) Pilots PilotName PilotEndsAt",
        f"START=($(START)) && {pilots.start_expression(recipe.seconds)}",
    ]


def _run(home: Home, duty: Duty) -> int:
    environment = daemon_environment(home)
    starter = subprocess.Popen(daemon_command(home, "starter", "-"), env=environment, cwd="/")
    try:
        while home.pid("starter") is None and starter.poll() is None:
            time.sleep(0.01)
        command = daemon_command(home, "worker", "-", duty)
        with subprocess.Popen(command, env=environment, cwd="/") as worker:
            try:
                return abs(worker.wait())
            finally:
                worker.kill()
    finally:
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        starter.terminate()  # which kills the jobs that are left
        with contextlib.suppress(subprocess.TimeoutExpired):
            starter.wait(_STARTER_SECONDS)
        starter.kill()


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (KunturError, OSError) as error:
        sys.exit(f"ERROR: {error}")
