"""How a submit command is declared. The declarations themselves are in `topics/`."""

from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

NO_EFFECT = "has no effect in Kuntur"


class Kind(Enum):
    """How the value of a plain command becomes the value of its attribute."""

    EXPRESSION = auto()
    TEXT = auto()
    LABEL = auto()  # text that may come in double quotes
    LIST = auto()
    PATH = auto()  # made absolute under the job's initial folder
    BOOLEAN = auto()
    INTEGER = auto()


@dataclass(frozen=True)
class Command:
    name: str
    help: str = ""
    attribute: str = ""
    """The job attribute that it sets. HTCondor takes this name for the command too."""
    kind: Kind | None = None
    """Set on a plain command: one that only copies its value to its attribute."""
    aliases: tuple[str, ...] = ()
    needs: str = ""
    """Completes "applies only ...", for a command that some jobs do not read."""
    limitation: str = ""
    """What Kuntur does not do for it. Whoever uses the command is warned with this."""
    harmless: str = "false"
    """The value that asks for what Kuntur does anyway, and so needs no such warning."""

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """The spellings in lower case."""
        return tuple(map(str.lower, self.spellings))

    @property
    def spellings(self) -> tuple[str, ...]:
        """Every name for the command, in order of precedence."""
        names = (self.name, self.attribute, *self.aliases)
        return tuple({name.lower(): name for name in names if name}.values())


@dataclass(frozen=True, slots=True)
class Topic:
    """Commands that share a module here and a table in the manual."""

    title: str
    commands: list[Command] = field(default_factory=list)

    def add(
        self,
        name: str,
        help_line: str,
        attribute: str = "",
        kind: Kind | None = None,
        *,
        aliases: str = "",
        needs: str = "",
        limitation: str = "",
        harmless: str = "false",
    ) -> Command:
        names = tuple(aliases.split())
        command = Command(name, help_line, attribute, kind, names, needs, limitation, harmless)
        self.commands.append(command)
        return command
