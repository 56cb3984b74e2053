"""The knobs of one DAG: those of its CONFIG file, and otherwise the pool's."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from kuntur.errors import SubmitError
from kuntur.formats.config import Config, Knob, knobs
from kuntur.formats.config.advice import advise_on_names
from kuntur.formats.config.config import typed_value
from kuntur.formats.dag.model import Dag
from kuntur.formats.macros import MacroTable, Reader

T = TypeVar("T")


class DagKnobs:
    def __init__(self, dag: Dag, config: Config, cwd: Path, environ: Mapping[str, str]) -> None:
        """Raises a KunturError for a value that cannot be used."""
        self._config = config
        self._own = MacroTable(error=SubmitError, environ=environ, cwd=cwd)
        self.file, where = dag.config_file, dag.config_where
        if not self.file and (default := config[knobs.DAGMAN_CONFIG_FILE]):
            self.file, where = str(cwd / default), config.origin(knobs.DAGMAN_CONFIG_FILE.name)
        if self.file:
            for statement in Reader(self._own).read_file(self.file, where):
                remedy = "Write `NAME = VALUE`."
                raise SubmitError("this line sets no knob", where=statement.where, remedy=remedy)
        for knob in knobs.declared():
            if knob.name.startswith("DAGMAN_"):
                self[knob]

    def __getitem__(self, knob: Knob[T]) -> T:
        return typed_value(self._own, knob) if self._own.is_set(knob.name) else self._config[knob]

    def warnings(self) -> list[str]:
        return list(advise_on_names(self._own))
