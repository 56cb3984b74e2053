"""Regular expressions that are compiled when first used, since a command uses few that it loads."""

import re
from typing import Any, AnyStr, cast


class _OnDemand:
    def __init__(self, pattern: Any, flags: int) -> None:
        self._source = pattern, flags

    def __getattr__(self, name: str) -> object:
        value = getattr(re.compile(*self._source), name)
        setattr(self, name, value)  # so that the next use does not come here
        return value


def on_demand(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Call its methods: the functions of `re` do not take it for a pattern."""
    return cast(re.Pattern[AnyStr], _OnDemand(pattern, flags))
