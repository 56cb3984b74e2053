"""The nodes of a parallel job in containers."""

import os
import signal
from pathlib import Path

import psutil
from support.limits import is_stopped
from support.pools import until

SCRIPT = """\
#!/bin/sh
cat "$KUNTUR_NODEFILE" "$KUNTUR_SECRET_FILE"; echo; ls -l /proc/self/ns/net
[ "$1" ] && { sleep "$1" & wait; }
true
"""


def test_nodes_share_the_network_see_their_files_and_are_watched_while_suspended(either, image):
    Path("node.sh").write_text(SCRIPT)
    Path("node.sh").chmod(0o755)
    commands = (
        f"{image}\nuniverse = parallel\nmachine_count = 2\nexecutable = node.sh\n"
        "container_target_dir = /srv\noutput = out.$(Node)\nerror = err.$(Node)\n"
    )

    assert either.finish(either.submit(f"{commands}queue")).get("ExitCode") == 0
    first, second = (Path(f"out.{node}").read_text().splitlines() for node in range(2))
    assert [line.split()[:2] for line in first[:2]] == [["0", "127.0.0.1"], ["1", "127.0.0.1"]]
    assert first[:3] == second[:3]
    assert len(first[2]) >= 32
    assert second[3].endswith(os.readlink("/proc/self/ns/net"))

    seconds = f"{os.getpid()}000"
    job = either.submit(f"{commands}arguments = {seconds}$(Node)\nqueue")

    def sleeper():
        found = psutil.process_iter(["cmdline"])
        return next((p for p in found if p.info["cmdline"] == ["sleep", f"{seconds}1"]), None)

    victim = until(sleeper, "node 1 to start its child")
    until(lambda: either.ad(job)["JobStatus"] == 2, "the job to run")
    either.api.act("suspend", job)
    until(lambda: is_stopped(victim.pid), "node 1 to be stopped")
    either.api.edit(job, {"Requirements": False})
    victim.send_signal(signal.SIGKILL)
    until(lambda: either.ad(job)["JobStatus"] == 1, "the job to be queued again", 15)

    why = " ".join(either.run("kuntur", "why", job).stdout.split())
    assert f"{victim.pid} (sleep) was killed by signal 9" in why
