"""Who submits, from where and when; and the macros that a description need not define."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from kuntur.errors import SubmitError
from kuntur.formats.config import Config
from kuntur.formats.macros import MacroTable
from kuntur.formats.macros.template import escaped
from kuntur.formats.own_account import own_name
from kuntur.formats.submit.file_checks import FileChecks

# `$(Process)` and its like are defaults that lead to these, so a file may define its own `step`.
LIVE_PROCESS = "kuntur.process"
LIVE_STEP = "kuntur.step"
LIVE_ROW = "kuntur.row"
LIVE_NODE = "kuntur.node"

_BUILT_IN = {
    "process": f"$({LIVE_PROCESS})",
    "procid": f"$({LIVE_PROCESS})",
    "step": f"$({LIVE_STEP})",
    "row": f"$({LIVE_ROW})",
    "itemindex": f"$({LIVE_ROW})",
    "node": f"$({LIVE_NODE})",
    "jobid": "$(ClusterId).$(ProcId)",
    "islinux": "1",
    "iswindows": "0",
    "request_cpus": "$(RequestCpus)",
    "request_memory": "$(RequestMemory)",
}
_FROM_CONFIG = frozenset(["arch", "opsys", "opsysandver", "opsysmajorver", "opsysver", "spool"])
_DATE_FORMATS = {"year": "%Y", "month": "%m", "day": "%d"}


@dataclass(frozen=True, slots=True)
class Setting:
    config: Config
    cwd: str
    environ: Mapping[str, str]
    submit_file: str | None
    dry_run: bool
    submit_time: int = field(default_factory=lambda: int(time.time()))
    files: FileChecks = field(default_factory=FileChecks)

    @property
    def user(self) -> str:
        return own_name()

    def new_table(self, cluster_id: int | None = None) -> MacroTable:
        def default(key: str) -> str | None:
            if key in ("cluster", "clusterid"):
                return "" if cluster_id is None else str(cluster_id)
            return self._default(key)

        return MacroTable(error=SubmitError, environ=self.environ, cwd=self.cwd, defaults=default)

    def _default(self, key: str) -> str | None:
        if key in _FROM_CONFIG:
            return self.config.text(key.upper())
        if key in _DATE_FORMATS:
            return time.strftime(_DATE_FORMATS[key], time.localtime(self.submit_time))
        if key == "submit_time":
            return str(self.submit_time)
        if key == "submit_file":
            return self.submit_file and escaped(self.submit_file)
        return _BUILT_IN.get(key)
