"""Who is asking, and what each route needs of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from aiohttp import web

from kuntur.errors import PoolError
from kuntur.model.rights import Right, in_order

F = TypeVar("F", bound=Callable[..., object])


@dataclass(frozen=True)
class Caller:
    name: str
    domain: str
    rights: frozenset[Right]  # with those that they imply
    is_local: bool  # known by the socket's peer, and so the account `name` of this machine
    token: str | None = None  # the id of the token that they showed
    denials: tuple[tuple[Right, str], ...] = ()  # rights that they lack because of a knob
    is_for_page: bool = False  # the token is one that `kuntur web` made for a local user

    @property
    def user(self) -> str:
        return f"{self.name}@{self.domain}"

    @property
    def is_administrator(self) -> bool:
        return Right.ADMINISTRATOR in self.rights

    def may_manage(self, user: object) -> bool:
        """May they act on, and read all of, the jobs whose `User` this is?"""
        return self.is_administrator or user == self.user

    def require(self, right: Right, purpose: str = "this request") -> None:
        if right in self.rights:
            return
        held = ", ".join(in_order(self.rights)) or "no rights"
        who = f"{self.user} (token {self.token})" if self.token else self.user
        cause = f"permission denied: {purpose} needs the right {right}, and {who} has {held}"
        if knob := dict(self.denials).get(right):
            remedy = f"The pool's {knob} withholds it. Ask the pool's administrator."
        elif right is Right.DAEMON:
            remedy = "A worker needs a token from `kuntur token join`."
        elif self.token:
            remedy = f"Ask for a token with it: `kuntur token create USER --rights {right}`."
        else:
            remedy = "Ask an administrator: root, the server's account or QUEUE_SUPER_USERS."
        raise Refused(403, cause, remedy)


class Refused(PoolError):
    """A refusal with an HTTP status of its own."""

    def __init__(self, status: int, cause: str, remedy: str | None) -> None:
        super().__init__(cause, remedy=remedy)
        self.status = status


CALLER = web.RequestKey("caller", Caller)


def caller_of(request: web.Request) -> Caller:
    return request[CALLER]


def needs(right: Right | None) -> Callable[[F], F]:
    """Marks a route's handler. One without a mark is for administrators. None: anyone known."""

    def mark(handler: F) -> F:
        vars(handler)["needed_right"] = right
        return handler

    return mark


def public(handler: F) -> F:
    """Marks a route's handler as one for strangers too. It is not told who is asking."""
    vars(handler)["is_public"] = True
    return handler


def is_public(handler: object) -> bool:
    return hasattr(handler, "is_public")


def needed_by(handler: object) -> Right | None:
    return getattr(handler, "needed_right", Right.ADMINISTRATOR)
