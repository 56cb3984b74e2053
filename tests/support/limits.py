"""Jobs that use a known amount of something, and a look at what confines them."""

import re
import shlex
import sys
from pathlib import Path


def python(code):
    return shlex.join([sys.executable, "-S", "-c", code])


def allocate(mib, seconds=0):
    return python(f"import time; x = b'x' * ({mib} << 20); time.sleep({seconds})")


def daemon(pid_file):
    """Shell code that leaves its session, its parent and its environment, and goes on ticking."""
    path = Path(pid_file).absolute()
    loop = f"echo $$ > {path}; while :; do echo >> {path}.ticks; /bin/sleep 0.05; done"
    return f"(setsid env -i /bin/sh -c '{loop}' &)\nuntil [ -s {path} ]; do sleep 0.05; done"


def mechanism(pool):
    log = (pool.home.path / "log/starter.log").read_text()
    return re.findall("limits are enforced by (.*)", log)[-1]


def cgroups_of(pool):
    """The pool's own group in each hierarchy."""
    record = pool.home.run / "starter.cgroups"
    return [Path(line) for line in record.read_text().splitlines()] if record.exists() else []


def is_stopped(pid):
    """By a signal, or by the freezer of either version of cgroups."""
    if Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "T":
        return True
    for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines():
        _, controller, group = line.split(":", 2)
        for path in (f"{controller}{group}/freezer.state", f"{group}/cgroup.events"):
            state = Path(f"/sys/fs/cgroup/{path}")
            if state.exists() and {"FROZEN", "frozen 1"} & set(state.read_text().splitlines()):
                return True
    return False
