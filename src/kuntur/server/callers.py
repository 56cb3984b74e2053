"""Who is asking, and what each route needs of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from aiohttp import web

from kuntur.model.rights import Right

F = TypeVar("F", bound=Callable[..., object])


@dataclass(frozen=True)
class Caller:
    name: str
    domain: str
    rights: frozenset[Right]  # with those that they imply
    is_local: bool  # known by the socket's peer, and so the account `name` of this machine
    token: str | None = None  # the id of the token that they showed

    @property
    def user(self) -> str:
        return f"{self.name}@{self.domain}"


CALLER = web.RequestKey("caller", Caller)


def caller_of(request: web.Request) -> Caller:
    return request[CALLER]


def needs(right: Right) -> Callable[[F], F]:
    """Marks a route's handler. One without a mark is for administrators."""

    def mark(handler: F) -> F:
        vars(handler)["needed_right"] = right
        return handler

    return mark
