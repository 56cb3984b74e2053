"""A worker's post: which kind of worker it is, whom it works for, and under what name."""

from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from kuntur.formats.config import knobs
from kuntur.host.endpoints import Endpoint, LocalEndpoint
from kuntur.host.home import Home
from kuntur.host.reloading import LiveConfig
from kuntur.protocol.link import COMPANION_PREFIX


class Duty(StrEnum):
    PERSONAL = "personal"  # all kinds of job, as the pool's owner
    JOINED = "joined"  # vanilla jobs, for the servers whose tokens it has
    COMPANION = "companion"  # local and scheduler jobs, beside a shared server
    PILOT = "pilot"  # vanilla jobs, for a personal pool elsewhere, as its owner

    @property
    def has_tokens(self) -> bool:
        return self in (Duty.JOINED, Duty.PILOT)

    @property
    def is_one_users(self) -> bool:
        return self in (Duty.PERSONAL, Duty.PILOT)


class Post(NamedTuple):
    duty: Duty
    pool_home: Home  # has the configuration; a companion's own home lies inside it
    servers: list[Endpoint]


def tokens_file(home: Home, duty: Duty) -> Path:
    """A joined home serves strangers, so its starter would refuse the jobs of root's own pool."""
    return home.servers_file if duty is Duty.JOINED else home.run / "owner"


def post_of(home: Home, duty: Duty) -> Post:
    if duty.has_tokens:
        from kuntur.host.remote import endpoint_of

        tokens = tokens_file(home, duty).read_text().split()
        return Post(duty, home, [endpoint_of(token, home) for token in tokens])
    pool_home = Home(home.path.parent) if duty is Duty.COMPANION else home
    return Post(duty, pool_home, [LocalEndpoint(pool_home)])


def worker_name(config: LiveConfig, host: str, post: Post) -> str:
    duty, pool_home, _ = post
    if duty is Duty.COMPANION:
        address = pool_home.saved_address()
        if address and config.at_start[knobs.DATABASE_URL]:  # a standby may share the host
            host += f":{address.rpartition(':')[2]}"
        return COMPANION_PREFIX + host
    given = config.at_start[knobs.STARTD_NAME]
    return given if "@" in given else f"{given}@{host}".removeprefix("@")
