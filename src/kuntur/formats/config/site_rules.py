"""Read SYSTEM_PERIODIC_HOLD and its kin, with their named forms and their details."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from kuntur.formats.config import knobs

if TYPE_CHECKING:
    from kuntur.classad import Expr
    from kuntur.formats.config.config import Config


class SiteRule(NamedTuple):
    verb: str
    knob: str
    condition: "Expr"
    reason: "Expr | None"
    subcode: "Expr | None"


def site_rules(config: "Config") -> list[SiteRule]:
    """In the order in which they apply. Raises a ConfigError for one that does not parse."""
    return [
        SiteRule(
            verb,
            name,
            condition,
            config.expression(f"{name}_REASON"),
            config.expression(f"{name}_SUBCODE"),
        )
        for verb, policy in knobs.SITE_POLICIES.items()
        for name in _names_in_force(config, policy)
        if (condition := config.expression(name)) is not None
    ]


def futile_site_rules(config: "Config") -> Iterator[str]:
    for policy in knobs.SITE_POLICIES.values():
        in_force = _names_in_force(config, policy)
        for name in in_force[:-1]:
            if config.text(name) is None:
                where = config.origin(policy.names.name)
                yield f"{where}: {policy.names.name} asks for {name}, which is not set."
        written = " ".join(setting.value for setting in config.settings()).lower()
        for tag in config.members(policy.named):
            name = policy.named.member(tag).name
            rule = re.sub("_(reason|subcode)$", "", name.lower())
            is_used = tag.lower() == "names" or f"({name.lower()}" in written
            if not is_used and not {rule, name.lower()} & {each.lower() for each in in_force}:
                yield (
                    f"{config.origin(name)}: {name} has no effect, "
                    f"since {policy.names.name} does not list it."
                )


def _names_in_force(config: "Config", policy: knobs.SitePolicyKnobs) -> list[str]:
    tags = {tag.lower(): tag for tag in config[policy.names] if tag.lower() != "names"}
    return [*(f"{policy.nameless.name}_{tag}" for tag in tags.values()), policy.nameless.name]
