"""A job while it is being built: what a step may read, set and complain about."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from kuntur.classad import ClassAd, Value
from kuntur.classad.ad import Stored
from kuntur.errors import KunturError, SubmitError
from kuntur.formats.macros import Compiled, Definition
from kuntur.formats.node_files import as_written
from kuntur.formats.submit import values
from kuntur.formats.submit.attribute_layers import Layer, Layers
from kuntur.formats.submit.declare import Command, Kind
from kuntur.formats.submit.queue_statement import Batch
from kuntur.formats.submit.setting import LIVE_NODE, LIVE_PROCESS, LIVE_ROW, LIVE_STEP, Setting
from kuntur.formats.submit.spelling import suggestion
from kuntur.formats.words import shortened
from kuntur.model.jobs import MAX_NODES, NODE_PLACEHOLDER

T = TypeVar("T")

_PLACE = ""  # among the commands that a step read: the place of the queue statement
_EXPRESSION_REMEDY = "Write a ClassAd expression; `kuntur eval` lets you try one out."
_NODE_REMEDY = (
    "$(Node) is known only when a node starts, so it can stand in text but not here. "
    "Give each kind of node a queue statement of its own."
)


class ClusterFacts(NamedTuple):
    id: int
    size: int


class _Written(NamedTuple):
    """A command as the description has it."""

    value: Compiled
    where: str
    keys: list[str]  # the spellings that were tried
    has_macros: bool


class JobDraft:
    """Serves all the jobs of one queue statement, or of several like ones, one after another."""

    def __init__(
        self,
        setting: Setting,
        batch: Batch,
        facts: ClusterFacts,
        cluster: ClassAd | None,
        warnings: dict[tuple[str, str], str],
    ) -> None:
        self.setting = setting
        self.config = setting.config
        self.files = setting.files
        self.cluster = cluster
        """The cluster's ad, or None while its first job is being built."""
        self.cluster_size = facts.size
        self.first_node = 0
        """How many nodes the cluster's earlier jobs have, if it is a parallel one."""
        self.table = setting.new_table(facts.id)
        for definition in batch.definitions:
            self.table.define(*definition)
        self.live = self.table.declare_live(
            [LIVE_PROCESS, LIVE_STEP, LIVE_ROW, LIVE_NODE, *batch.variables]
        )
        names = [*(definition.name for definition in batch.definitions), *batch.variables]
        self._defined = {name.lower(): name for name in names}
        self.layers = Layers()
        self.layer = Layer(0)
        self._queue_place = batch.where
        self._warnings = warnings
        self._written: dict[str, _Written | None] = {}
        self._commands: dict[str, Command] = {}  # those that were found

    def go_on(self, place: str, definitions: list[Definition]) -> set[str]:
        """To a queue statement that only gave these new values. Names the commands they alter."""
        self._queue_place = place
        for definition in definitions:
            self.table.define(*definition)
        altered = {_PLACE}
        redefined = {definition.name.lower() for definition in definitions}
        for name, command in self._commands.items():
            written = self._written[name]
            assert written is not None
            if written.has_macros or not redefined.isdisjoint(written.keys):
                found = self._written[name] = self._find(command)
                assert found is not None
                if (found.value.constant, found.where) != (written.value.constant, written.where):
                    altered.add(name)
        return altered

    @property
    def defined_names(self) -> list[str]:
        return list(self._defined.values())

    def defines(self, name: str) -> bool:
        return name.lower() in self._defined

    # Reading commands

    def text(self, command: Command) -> str | None:
        """The command's value for this job, with macros expanded. An empty value is none."""
        try:
            written = self._written[command.name]
        except KeyError:
            written = self._written[command.name] = self._find(command)
            if written is not None:
                self._commands[command.name] = command
        if written is None:
            return None
        text = written.value.constant
        if text is None:
            self.layer.differs_by_job = True
            text = written.value.expand()
        else:
            self.layer.commands.add(command.name)
        self.layer.size += len(text)
        if command.limitation and text.strip().lower() not in ("", command.harmless):
            self.warn(command, f"`{command.name}` {command.limitation}.")
        return text or None

    def _find(self, command: Command) -> _Written | None:
        found, has_macros = None, False
        keys = [key for key in command.keys if key in self._defined]
        for key in keys:
            if value := self.table.compile(key):
                definition = None if key in self.live else self.table.definition(key)
                has_macros = has_macros or definition is None or "$" in definition.value
                where = definition.where if definition else self._queue_place
                found = _Written(value, where, keys, has_macros)
                if value.constant != "":
                    break
        return found

    def boolean(self, command: Command, default: bool) -> bool:
        text = self.text(command)
        value = default if text is None else values.boolean(text)
        if value is None:
            raise self._unusable(command, text, "true or false", "Write `true` or `false`.")
        return value

    def integer(self, command: Command, minimum: int | None = None) -> int | None:
        text = self.text(command)
        if text is None:
            return None
        value = values.integer(text)
        if value is None:
            raise self._unusable(command, text, "a whole number", "Write one, like `3`.")
        if minimum is not None and value < minimum:
            raise self._unusable(command, text, f"at least {minimum}", "Write a larger number.")
        return value

    def size(self, command: Command, unit: int) -> int | None:
        text = self.text(command)
        value = None if text is None else values.size(text, unit)
        if text is not None and not value:
            remedy = "Write a number with K, M, G or T, like `2GB`."
            raise self._unusable(command, text, "a size above zero", remedy)
        return value

    def choice(self, command: Command, choices: Mapping[str, T]) -> T | None:
        """What `choices`, whose keys are in upper case, gives for the command's value."""
        text = self.text(command)
        if text is None:
            return None
        key = text.strip().upper()
        if key not in choices:
            first_spellings: dict[T, str] = {}
            for spelling, meaning in choices.items():
                first_spellings.setdefault(meaning, spelling)
            names = first_spellings.values()
            raise self._unusable(command, text, "one of its choices", suggestion(key, names))
        return choices[key]

    def parse(self, command: Command, text: str, remedy: str = _EXPRESSION_REMEDY) -> Stored:
        """Parse text that came from `command`, which takes the blame if it is faulty."""
        try:
            return values.expression(text)
        except KunturError as error:
            cause = f"`{_spelled(command)} = {shortened(text)}` is faulty: {error.cause}"
            if NODE_PLACEHOLDER in text:
                cause, remedy = f"`{_spelled(command)}` cannot use $(Node)", _NODE_REMEDY
            raise self.error(command, cause, remedy) from None

    # Reading and setting attributes

    def get(self, name: str) -> Stored | None:
        return self.layers.seen_from(self.layer, name.lower())

    def has(self, name: str) -> bool:
        return self.layers.is_seen_from(self.layer, name.lower())

    def aspect(self, name: str, of: Callable[[Stored | None], T]) -> T:
        """`of(self.get(name))`, for a step that need not be run again while that stays the same."""
        return self.layers.aspect(self.layer, name.lower(), of)

    def string(self, name: str) -> str:
        """The attribute if it is a string, or else an empty one."""
        value = self.layers.seen_from(self.layer, name.lower())
        return value if isinstance(value, str) else ""

    def attribute_names(self) -> Iterator[str]:
        return self.layers.names_below(self.layer)

    def evaluate(self, name: str) -> Value:
        needed = ClassAd()
        pending = {name}
        while pending:
            key = pending.pop()
            if key not in needed and (stored := self.get(key)) is not None:
                needed[key] = stored
                pending |= values.names_in(stored)
        try:
            return needed.evaluate(name)
        except KunturError as error:
            cause = f"cannot evaluate {name}: {error.cause}"
            raise SubmitError(cause, where=self._queue_place, remedy=error.remedy) from None

    def set(self, name: str, value: Stored) -> None:
        key = name.lower()
        self.layer.values[key] = value
        if key not in self.layers.spellings:
            self.layers.spellings[key] = name

    def set_node(self, text: str) -> None:
        """Say what `$(Node)` gives."""
        self.live[LIVE_NODE] = text

    @property
    def node_count(self) -> int:
        count = self.get("MaxHosts")
        return count if type(count) is int else 1

    def for_each_node(self, text: str) -> list[str]:
        """What the text becomes in each of this job's nodes, if it holds `$(Node)`."""
        if NODE_PLACEHOLDER not in text:
            return [text]
        self.layer.differs_by_job = True
        numbers = range(self.first_node, self.first_node + min(self.node_count, MAX_NODES))
        return [text.replace(NODE_PLACEHOLDER, str(number)) for number in numbers]

    def copy_expression(self, command: Command) -> None:
        if text := self.text(command):
            self.set(command.attribute, self.parse(command, text))

    def copy_plain(self, command: Command) -> None:
        """Set the attribute of a plain command."""
        text = self.text(command)
        if text is None:
            return
        value: Stored = text
        match command.kind:
            case Kind.EXPRESSION:
                value = self.parse(command, text)
            case Kind.LABEL:
                value = values.unquoted(text)
            case Kind.LIST:
                value = ",".join(values.words(text))
            case Kind.PATH:
                # These are event logs, of which all nodes share one.
                value = values.absolute(self.string("Iwd"), text).replace(NODE_PLACEHOLDER, "0")
            case Kind.BOOLEAN:
                value = self.boolean(command, False)
            case Kind.INTEGER:
                value = self.integer(command) or 0
        self.set(command.attribute, value)

    # Complaining

    def error(self, command: Command, cause: str, remedy: str | None) -> SubmitError:
        remedy = remedy and as_written(remedy)
        return SubmitError(as_written(cause), where=self._place(command), remedy=remedy)

    def warn(self, command: Command, message: str) -> None:
        """Each line of the description gets one warning, however many jobs it makes."""
        place = self._place(command)
        self._warnings.setdefault((place, command.name), f"{place}: {as_written(message)}")

    def report_file(self, command: Command, cause: str, outcome: str, remedy: str) -> None:
        """HTCondor queues a job with a bad input or output, for the file may yet appear."""
        if self.files.strict:
            raise self.error(command, cause, remedy)
        if not self.files.skipped:
            self.warn(command, f"{cause}. {outcome} {remedy}")

    def shown(self, initial_folder: str, name: str) -> str:
        """A path under the job's initial folder, as the user would type it where they submit."""
        path = os.path.normpath(os.path.join(initial_folder, name))
        return path.removeprefix(self.setting.cwd + "/")

    def _unusable(self, command: Command, text: str | None, kind: str, remedy: str) -> SubmitError:
        cause = f"`{command.name}` must be {kind}, not `{shortened(text or '')}`"
        return self.error(command, cause, _NODE_REMEDY if NODE_PLACEHOLDER in cause else remedy)

    def _place(self, command: Command) -> str:
        written = self._written.get(command.name) or self._find(command)
        self.layer.commands.add(command.name if written else _PLACE)
        return written.where if written else self._queue_place


Step = Callable[[JobDraft], None]
"""Reads some commands and earlier attributes, and sets some attributes."""


def _spelled(command: Command) -> str:
    """`+Name`, as people write it, for what the table holds as `MY.Name`."""
    return "+" + command.name[3:] if command.name[:3].lower() == "my." else command.name
