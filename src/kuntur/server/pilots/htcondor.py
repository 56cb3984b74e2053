"""Pilots as jobs of HTCondor. They are followed in their event logs, which costs it nothing."""

import re
from collections.abc import Mapping

from kuntur.formats.eventlog import LogReader
from kuntur.formats.eventlog.reader import LogEntry
from kuntur.host.home import replace_file
from kuntur.protocol.pilots import Orders
from kuntur.server.pilots.system import BatchSystem, Sighting, Trouble, in_a_line

_OURS = re.compile(
    r"\s*(queue\b|(executable|arguments|log|output|error|initialdir|initial_dir)\s*=)",
    re.IGNORECASE,
)
_MIB_PER_CORE, _DISK_MIB_PER_CORE = 1024, 1024
_GRACE_SECONDS = 120
_EXECUTE, _EVICTED, _TERMINATED, _ABORTED, _HELD, _LOST = 1, 4, 5, 9, 12, 24


class HTCondor(BatchSystem):
    @staticmethod
    def objection(option: str) -> str | None:
        if _OURS.match(option):
            return "Kuntur sets the pilot's program and files, and queues it"
        return None if "=" in option and "\n" not in option else "it is not one line, NAME = VALUE"

    def submit(self, label: str, orders: Orders) -> str:
        recipe = self._recipe
        try:
            replace_file(self._file(label, "sh"), self._script(orders), 0o700)
        except OSError as error:
            raise Trouble(f"cannot write {error.filename}: {error.strerror}") from None
        too_long = f"time() - JobCurrentStartDate > {recipe.seconds + _GRACE_SECONDS}"
        lines = [
            f"executable = {label}.sh",
            f"log = {label}.log",
            f"output = {label}.out",
            f"batch_name = kuntur-{recipe.name}",
            "should_transfer_files = YES",
            'transfer_output_files = ""',
            f"request_cpus = {recipe.cpus}",
            f"request_memory = {recipe.memory or recipe.cpus * _MIB_PER_CORE}",
            f"request_disk = {recipe.cpus * _DISK_MIB_PER_CORE}M",
            *([f"request_gpus = {recipe.gpus}"] if recipe.gpus else []),
            # One that was evicted is not to start again under the same name.
            f"periodic_remove = JobStatus == 2 ? {too_long} : NumJobStarts > 0",
            *recipe.options,
            "queue\n",
        ]
        said = self._run("condor_submit", "-terse", text="\n".join(lines))
        if not (found := re.search(r"^(\d+)\.0", said, re.MULTILINE)):
            raise Trouble(f"condor_submit named no job: {said[:200]}")
        return f"{found[1]}.0"

    def look(self, ids: Mapping[str, str]) -> dict[str, Sighting]:
        sightings = {}
        for label, known in ids.items():
            try:
                entries = LogReader().feed(self._file(label, "log").read_bytes())
            except FileNotFoundError:
                continue
            except OSError as error:
                raise Trouble(f"cannot read {error.filename}: {error.strerror}") from None
            if job := (str(entries[0].job) if entries else known):
                sightings[label] = _sighting(job, entries)
        return sightings

    def cancel(self, job: str) -> None:
        self._run("condor_rm", job)


def _sighting(job: str, entries: list[LogEntry]) -> Sighting:
    numbers = {entry.number: entry for entry in entries}
    if ended := numbers.get(_TERMINATED):
        code, signal = map(ended.attributes.get, ("ReturnValue", "TerminatedBySignal"))
        how = f"was killed by signal {signal}" if signal else f"exited with code {code}"
        return Sighting(job, "over", how)
    if held := numbers.get(_HELD):
        why = f"was held: {in_a_line(str(held.attributes.get('HoldReason')))}"
        return Sighting(job, "over" if _ABORTED in numbers else "stuck", why)
    if aborted := numbers.get(_ABORTED):
        why = in_a_line(str(aborted.attributes.get("Reason", "")))
        return Sighting(job, "over", f"was removed: {why}".removesuffix(": "), is_blameless=True)
    if _EXECUTE in numbers and (_EVICTED in numbers or _LOST in numbers):
        return Sighting(job, "stuck", "was evicted", is_blameless=True)
    return Sighting(job, "running" if _EXECUTE in numbers else "queued")
