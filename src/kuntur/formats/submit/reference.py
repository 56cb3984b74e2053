"""Rewrite the manual's tables of submit commands from their declarations.

python -m kuntur.formats.submit.reference docs/submit.md
"""

import sys
from pathlib import Path

from kuntur.formats.submit.catalog import TOPICS
from kuntur.formats.submit.declare import Command

_MARKER = "<!-- The rest is written by kuntur.formats.submit.reference. -->\n"
_HEADER = "| Command | Other names | Meaning |\n|---|---|---|\n"


def with_command_tables(manual: str) -> str:
    tables = (
        f"\n### {topic.title}\n\n{_HEADER}{''.join(map(_row, topic.commands))}" for topic in TOPICS
    )
    return manual.partition(_MARKER)[0] + _MARKER + "".join(tables)


def _row(command: Command) -> str:
    others = ", ".join(f"`{name}`" for name in command.spellings[1:])
    needs = f" Only {command.needs}." if command.needs else ""
    limitation = f" *It {command.limitation}.*" if command.limitation else ""
    return f"| `{command.name}` | {others} | {command.help}{needs}{limitation} |\n"


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(with_command_tables(path.read_text()))
