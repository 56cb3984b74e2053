"""`kuntur users`."""

import json
import math
from collections.abc import Sequence
from typing import Literal

import click
import msgspec
from msgspec.structs import replace

from kuntur.cli import interrupts, options, output, words
from kuntur.cli.tables import Column, print_table
from kuntur.client import users
from kuntur.client.transport import Transport
from kuntur.errors import PoolError
from kuntur.protocol.users import Adjustment, GroupShare, Shares, UserShare

Setting = float | Literal["default"] | None

_RECENT_SECONDS = 86400
_AMOUNTS = [Column(title, right=True) for title in ("IN USE", "SHARE", "IDLE", "CORE-HOURS")]
_USERS = [
    Column("USER", elastic=True),
    *(Column(title, right=True) for title in ("PRIORITY", "REAL", "FACTOR")),
    *_AMOUNTS,
    Column("FLOOR", right=True, optional=True),
    Column("CEILING", right=True, optional=True),
]
_GROUPS = [
    Column("GROUP", elastic=True),
    Column("QUOTA", right=True),
    Column("SURPLUS"),
    *(Column(title, right=True) for title in ("PRIORITY", "FACTOR")),
    *_AMOUNTS,
]
_LIMITS = [
    Column("LIMIT", elastic=True),
    *(Column(title, right=True) for title in ("IN USE", "MAXIMUM", "IDLE")),
]


def _setting(_context: click.Context, _option: click.Parameter, given: str | None) -> Setting:
    if given is None:
        return None
    if given.lower() in ("default", "none"):
        return "default"
    try:
        if math.isfinite(number := float(given)):
            return number
    except ValueError:
        pass
    raise click.BadParameter(f"{given!r} is neither a number nor `default`.")


@click.command("users")
@click.argument("names", metavar="[USER]...", nargs=-1)
@click.option("--all", "everyone", is_flag=True, help="Also those with no job in the last day.")
@options.as_json
@click.option("--set-factor", metavar="N", callback=_setting, help="A higher one gets less.")
@click.option("--set-floor", metavar="N", callback=_setting, help="Go first while below N cores.")
@click.option("--set-ceiling", metavar="N", callback=_setting, help="Have N cores at most.")
@click.option("--reset-usage", is_flag=True, help="Wipe out past usage.")
@click.option("--forget", is_flag=True, help="Wipe out past usage and the settings.")
def command(
    names: tuple[str, ...],
    everyone: bool,
    as_json: bool,
    set_factor: Setting,
    set_floor: Setting,
    set_ceiling: Setting,
    reset_usage: bool,
    forget: bool,
) -> None:
    """Show how the pool is shared among users and groups.

    PRIORITY is REAL, a fading average of the cores used, times FACTOR. Lower is better: SHARE, the
    cores that each is due now, is in inverse proportion to it. Only an administrator may change
    anything, and `default` in place of N takes a setting back.

    \b
    Examples:
      kuntur users
      kuntur users ana --set-factor 500
      kuntur users physics.ana --reset-usage
    """
    request = Adjustment(list(names), set_factor, set_floor, set_ceiling, None, reset_usage, forget)
    is_a_change = request != Adjustment(list(names))
    if is_a_change and not names:
        raise click.UsageError("Name the users to change, as in `kuntur users ana --reset-usage`.")
    if forget and request != Adjustment(list(names), forget=True):
        raise click.UsageError("--forget cannot be combined with other changes.")
    transport = Transport.find()
    if is_a_change:
        with interrupts.explained("See what was changed with `kuntur users --all`."):
            adjusted = users.adjust(transport, request)
        if forget and not as_json:
            output.say(f"Forgot {words.series(adjusted.users)}.")
            return
        output.warn(f"{name} has had no job yet. Check the spelling." for name in adjusted.unknown)
        names = () if forget else tuple(adjusted.users)
    shares = _chosen(users.shares(transport), names, everyone=everyone)
    if as_json:
        print(json.dumps(msgspec.to_builtins(shares)))
    else:
        _show(shares)


def _chosen(shares: Shares, names: Sequence[str], *, everyone: bool) -> Shares:
    if not names:
        shown = [user for user in shares.users if everyone or _is_of_interest(user, shares.when)]
        return replace(shares, users=shown)
    for name in names:
        is_a_group = any(group.name.lower() == name.lower() for group in shares.groups)
        if not is_a_group and not any(_is_called(user, name) for user in shares.users):
            raise PoolError(f"there is no user {name}", remedy="`kuntur users --all` lists them.")
    shown = [user for user in shares.users if any(_is_called(user, name) for name in names)]
    wanted = {name.lower() for name in (*names, *(user.group for user in shown))}
    groups = [group for group in shares.groups if group.name.lower() in wanted]
    return replace(shares, users=shown, groups=groups, limits=[])


def _is_of_interest(user: UserShare, now: float) -> bool:
    return bool(user.idle) or user.last_used is None or user.last_used > now - _RECENT_SECONDS


def _is_called(user: UserShare, name: str) -> bool:
    """With or without its group and domain, or by its group alone."""
    forms = (user.name, user.name.removeprefix(f"{user.group}."))
    is_named = any(name in (form, form.rpartition("@")[0]) for form in forms)
    return is_named or name.lower() == user.group.lower()


def _show(shares: Shares) -> None:
    if not print_table(_USERS, map(_user_row, shares.users)):
        output.say("Nobody has had a job lately.")
    if shares.groups:
        output.say()
        print_table(_GROUPS, map(_group_row, shares.groups))
    if shares.limits:
        output.say()
        rows = (
            [each.name, _number(each.in_use), _number(each.maximum) or "none", f"{each.idle:,}"]
            for each in shares.limits
        )
        print_table(_LIMITS, rows)


def _user_row(user: UserShare) -> list[str]:
    priorities = [_number(user.effective_priority), f"{user.real_priority:,.2f}"]
    bounds = [_number(user.floor), _number(user.ceiling)]
    return [user.name, *priorities, _number(user.factor), *_amounts(user), *bounds]


def _group_row(group: GroupShare) -> list[str]:
    quota = _number(group.quota) + f" ({group.configured_quota:.0%})" * group.is_dynamic
    surplus = "yes" if group.accepts_surplus else "regroups" if group.regroups else "no"
    priorities = [_number(group.effective_priority), _number(group.factor)]
    return [group.name, quota, surplus, *priorities, *_amounts(group)]


def _amounts(row: UserShare | GroupShare) -> list[str]:
    hours = f"{row.accumulated / 3600:,.2f}"
    return [_number(row.in_use), _number(row.share), f"{row.idle:,}", hours]


def _number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.3g}" if value >= 1e9 else f"{value:,.2f}".rstrip("0").removesuffix(".")
