"""What a name means when no source sets it: a knob's default, a fact, or a stock macro."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from kuntur.errors import ConfigError
from kuntur.formats.config import knobs
from kuntur.formats.config.detected import detect
from kuntur.formats.config.knob import REGISTRY
from kuntur.formats.macros import MacroTable, values
from kuntur.formats.macros.template import escaped
from kuntur.formats.version import HTCONDOR_VERSION

# Sites' own policies are written in terms of these.
STOCK_MACROS = {
    "minute": "60",
    "hour": "3600",
    "standard": "1",
    "vanilla": "5",
    "mpi": "8",
    "vm": "13",
    "isstandard": "(TARGET.JobUniverse == $(STANDARD))",
    "isvanilla": "(TARGET.JobUniverse == $(VANILLA))",
    "ismpi": "(TARGET.JobUniverse == $(MPI))",
    "isvm": "(TARGET.JobUniverse == $(VM))",
    "smalljob": "(TARGET.ImageSize < 15 * 1024)",
    "mediumjob": "(TARGET.ImageSize >= 15 * 1024 && TARGET.ImageSize < 50 * 1024)",
    "bigjob": "(TARGET.ImageSize >= 50 * 1024)",
    "statetimer": "(time() - EnteredCurrentState)",
    "activitytimer": "(time() - EnteredCurrentActivity)",
    "activationtimer": "(JobStart is undefined ? 0 : time() - JobStart)",
    "noncondorloadavg": "(LoadAvg - CondorLoadAvg)",
    "cpuidle": "($(NonCondorLoadAvg) <= $(BackgroundLoad))",
    "cpubusy": "($(NonCondorLoadAvg) >= $(HighLoad))",
    "consolebusy": "(ConsoleIdle < $(MINUTE))",
    "keyboardbusy": "(KeyboardIdle < $(MINUTE))",
    "keyboardnotbusy": "(!$(KeyboardBusy))",
    "justcpu": "($(CpuBusy) && $(KeyboardNotBusy))",
    "machinebusy": "($(CpuBusy) || $(KeyboardBusy))",
    "backgroundload": "0.3",
    "highload": "0.5",
    "startidletime": "15 * $(MINUTE)",
    "continueidletime": "5 * $(MINUTE)",
    "maxsuspendtime": "10 * $(MINUTE)",
    "maxvacatetime": "10 * $(MINUTE)",
    "daemon_list": "MASTER",
    "islinux": "true",
    "iswindows": "false",
    "ismacos": "false",
    "opsyslegacy": "$(OPSYS)",
    "condor_version": ".".join(map(str, HTCONDOR_VERSION)),
    "detected_cpus_limit": "$(DETECTED_CPUS)",
}
_SUBSYSTEMS = {
    "master",
    "collector",
    "negotiator",
    "schedd",
    "shadow",
    "startd",
    "starter",
    "submit",
}


class Defaults:
    """Owns the table, because a few facts depend on how other knobs are set."""

    def __init__(self, home: Path, subsystems: Sequence[str], environ: Mapping[str, str]) -> None:
        self.table = MacroTable(
            error=ConfigError, environ=environ, defaults=self._value, prefixes=subsystems
        )
        self._subsystems = {subsystem.lower() for subsystem in subsystems}
        main_file = environ.get("KUNTUR_CONFIG")
        root = os.path.dirname(main_file) if main_file else home
        self._given = {
            "kuntur_home": escaped(os.path.abspath(home)),
            "config_root": escaped(os.path.abspath(root)),
            "subsystem": subsystems[0].upper(),
            "localname": subsystems[0].upper(),
        }

    def _value(self, key: str) -> str | None:
        if key in REGISTRY:
            return REGISTRY[key].default or STOCK_MACROS.get(key)
        if key == "detected_cpus":
            threads = values.as_boolean(self._setting(knobs.COUNT_HYPERTHREAD_CPUS.name))
            return "$(DETECTED_PHYSICAL_CPUS)" if threads is False else "$(DETECTED_CORES)"
        if key == "detected_hostname":
            return self._hostname().partition(".")[0]
        if key == "detected_full_hostname":
            name, domain = self._hostname(), self._setting("DEFAULT_DOMAIN_NAME").lstrip(".")
            return f"{name}.{domain}" if domain and "." not in name else name
        if key.startswith("is") and key[2:] in _SUBSYSTEMS:
            return str(key[2:] in self._subsystems).lower()
        return self._given.get(key) or STOCK_MACROS.get(key) or detect(key)

    def _hostname(self) -> str:
        return self._setting("NETWORK_HOSTNAME") or os.uname().nodename

    def _setting(self, name: str) -> str:
        """Unexpanded, as this is asked in the middle of an expansion."""
        definition = self.table.definition(name)
        return definition.value if definition else ""
