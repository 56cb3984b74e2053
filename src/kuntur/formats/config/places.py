"""Take apart the text that says where a setting was made."""

import re
from typing import Literal, NamedTuple

from kuntur.formats.macros.table import BUILT_IN

_VARIABLE = "environment variable "
_IN_A_FILE = re.compile(r"(.*):(\d+)(?: \(use (\w+:[\w.]+)\))?", re.DOTALL)


class Place(NamedTuple):
    kind: Literal["default", "environment", "file", "template"]
    file: str | None = None
    line: int | None = None
    template: str | None = None
    variable: str | None = None

    @staticmethod
    def of(where: str) -> "Place":
        if where == BUILT_IN:
            return Place("default")
        if where.startswith(_VARIABLE):
            return Place("environment", variable=where.removeprefix(_VARIABLE))
        if found := _IN_A_FILE.fullmatch(where):
            return Place("template" if found[3] else "file", found[1], int(found[2]), found[3])
        return Place("file", where)
