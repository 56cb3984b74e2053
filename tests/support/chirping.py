"""Speak to a running job's Chirp from the test, with the cookie that the job was given."""

import os
import subprocess
from pathlib import Path

from htchirp import HTChirp
from support.pools import until

WAIT = 'cat "$_CONDOR_CHIRP_CONFIG"; exec sleep 600'
HTCONDOR = Path(os.environ.get("HTCONDOR_UTILS_BIN", "/absent/bin")).parent


class Chirper:
    def __init__(self, pool, job, config):
        def told():
            return pool.run("kuntur", "tail", f"{job}.0", check=False).stdout

        until(lambda: pool.ad(job)["JobStatus"] == 2, "the job to run")
        config.write_text(until(told, "the job's cookie"))
        self.host, port, self.cookie = config.read_text().split()
        self.port, self.config = int(port), config
        self.tool = pool.home.path / "libexec" / "condor_chirp"

    def client(self):
        return HTChirp(self.host, self.port, cookie=self.cookie, timeout=60)

    def start(self, *words, tool=None):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        environ = {"_CONDOR_CHIRP_CONFIG": str(self.config)}
        return subprocess.Popen([tool or self.tool, *words], env=environ, text=True, **pipes)

    def run(self, *words, tool=None, text=""):
        process = self.start(*words, tool=tool)
        output, errors = process.communicate(text, timeout=60)
        return process.returncode, output, errors
