"""Every knob, declared once, in one module per area.

After a change, update the manual with
`python -m kuntur.formats.config.reference docs/configuration.md`.
"""

from typing import Any

from kuntur.formats.config.knob import REGISTRY, Knob
from kuntur.formats.config.knobs.access import *  # noqa: F403
from kuntur.formats.config.knobs.accounts import *  # noqa: F403
from kuntur.formats.config.knobs.chirp import *  # noqa: F403
from kuntur.formats.config.knobs.containers import *  # noqa: F403
from kuntur.formats.config.knobs.dagman import *  # noqa: F403
from kuntur.formats.config.knobs.host import *  # noqa: F403
from kuntur.formats.config.knobs.identities import *  # noqa: F403
from kuntur.formats.config.knobs.links import *  # noqa: F403
from kuntur.formats.config.knobs.logs import *  # noqa: F403
from kuntur.formats.config.knobs.parallel import *  # noqa: F403
from kuntur.formats.config.knobs.pool import *  # noqa: F403
from kuntur.formats.config.knobs.shares import *  # noqa: F403
from kuntur.formats.config.knobs.slots import *  # noqa: F403
from kuntur.formats.config.knobs.spooling import *  # noqa: F403
from kuntur.formats.config.knobs.submit import *  # noqa: F403
from kuntur.formats.config.knobs.transfers import *  # noqa: F403
from kuntur.formats.config.knobs.upkeep import *  # noqa: F403


def declared() -> list[Knob[Any]]:
    """All knobs, by name."""
    return [REGISTRY[key] for key in sorted(REGISTRY)]


def families() -> list[Knob[Any]]:
    """The knobs whose names have a placeholder."""
    return [knob for knob in REGISTRY.values() if "<" in knob.name]
