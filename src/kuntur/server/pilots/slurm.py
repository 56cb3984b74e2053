"""Pilots as batch jobs of Slurm."""

import math
import os
import re
from collections.abc import Mapping

from kuntur.protocol.pilots import Orders
from kuntur.server.pilots.system import BatchSystem, Sighting, Trouble

_OURS = (
    *("--job-name", "--output", "--error", "--time", "--nodes", "--ntasks", "--array", "--wrap"),
    *("--wait", "--clusters", "--requeue", "--test-only"),
)
_WAITING = ("PENDING", "CONFIGURING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD")
_ENDINGS = {
    "COMPLETED": "ended",
    "CANCELLED": "was cancelled",
    "TIMEOUT": "reached its time limit",
    "PREEMPTED": "was preempted",
    "DEADLINE": "missed its deadline",
    "NODE_FAIL": "lost its node",
    "BOOT_FAIL": "got a node that did not boot",
    "OUT_OF_MEMORY": "ran out of memory",
    "FAILED": "failed",
}
_BLAMELESS = ("CANCELLED", "TIMEOUT", "PREEMPTED", "DEADLINE")


class Slurm(BatchSystem):
    @staticmethod
    def objection(option: str) -> str | None:
        name = option.partition("=")[0]  # of which sbatch also takes the beginning, as in --out
        is_ours = name.startswith("--") and any(each.startswith(name) for each in _OURS)
        if is_ours or re.match("-[JoetNnaWM]", option):
            return "a pilot is one task on one node, whose name, output and time Kuntur sets"
        return None

    def submit(self, label: str, orders: Orders) -> str:
        recipe = self._recipe
        output = str(self._file(label, "out")).replace("%", "%%")
        options = ["--parsable", "--nodes=1", "--ntasks=1", "--no-requeue", "--chdir=/tmp"]
        options += [f"--job-name={label}", f"--output={output}", f"--cpus-per-task={recipe.cpus}"]
        options += [f"--time={math.ceil(recipe.seconds / 60)}"]
        options += [f"--mem={recipe.memory}M"] if recipe.memory else []
        options += [f"--gres=gpu:{recipe.gpus}"] if recipe.gpus else []
        said = self._run("sbatch", *options, *recipe.options, text=self._script(orders))
        if not (found := re.search(r"^(\d+)(;\S+)?$", said, re.MULTILINE)):
            raise Trouble(f"sbatch named no job: {said[:200]}")
        return found[1]

    def look(self, ids: Mapping[str, str]) -> dict[str, Sighting]:
        mine = [f"--user={os.geteuid()}", "--all", "--states=all", "--noheader"]
        sightings = {}
        for line in self._run("squeue", *mine, "--format=%i|%T|%j|%r").splitlines():
            job, state, label, reason = [*line.strip().split("|", 3), "", "", ""][:4]
            if label not in ids:
                continue
            if state in _ENDINGS:
                words = f"{_ENDINGS[state]} ({state})"
                sightings[label] = Sighting(job, "over", words, state in _BLAMELESS)
            elif state in _WAITING:
                sightings[label] = Sighting(job, "queued", "" if reason == "None" else reason)
            else:  # also COMPLETING, in which its processes may still be alive
                sightings[label] = Sighting(job, "running")
        return sightings

    def cancel(self, job: str) -> None:
        self._run("scancel", job)
