"""What every route shares: how bodies are read, and how refusals are worded."""

import asyncio
from typing import TypeVar
from weakref import WeakValueDictionary

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from kuntur.classad import Expr, ParseError, parse
from kuntur.errors import KunturError, PoolError
from kuntur.model.ids import Target, parse_target
from kuntur.protocol import api
from kuntur.protocol.codec import Decoder, MalformedMessage, encode
from kuntur.server.access.callers import Refused, caller_of
from kuntur.server.store.database import Away

T = TypeVar("T")

LONGEST_REASON = 4096

_SEE_DOCS = "docs/api.md describes the requests."
_SMALL_BODY_BYTES = 2**18
_EXPRESSION_BYTES = 2**16

_large_bodies: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()  # by user


@web.middleware
async def word_refusals(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Refused as error:
        return refusal(error.status, error.cause, error.remedy)
    except Away as error:
        response = refusal(504 if error.is_pending else 503, error.cause, error.remedy)
        response.headers["Retry-After"] = "1"
        return response
    except KunturError as error:
        problem = as_problem(error)
        return refusal(400, problem.cause, problem.remedy)
    except MalformedMessage as error:
        return refusal(400, f"the request is malformed: {error}", _SEE_DOCS)
    except web.HTTPRequestEntityTooLarge:
        limit = api.MAX_REQUEST_BYTES // 2**20
        return refusal(413, f"the request is larger than the limit of {limit} MiB", "Split it up.")
    except (web.HTTPNotFound, web.HTTPMethodNotAllowed) as error:
        return refusal(
            error.status, f"there is no route {request.method} {request.path}", _SEE_DOCS
        )
    except ConnectionError:
        return web.Response(status=499)  # the client has gone, which is its right


def as_problem(error: KunturError) -> api.Problem:
    return api.Problem(
        f"{error.where}: {error.cause}" if error.where else error.cause, error.remedy
    )


def answer(body: object, status: int = 200) -> web.Response:
    return web.Response(body=encode(body), status=status, content_type="application/json")


def refusal(status: int, cause: str, remedy: str | None = None) -> web.Response:
    return answer(api.Problem(cause, remedy), status)


async def read_body(request: web.Request, body_type: type[T]) -> T:
    size = request.content_length
    if size is not None and size > api.MAX_REQUEST_BYTES:
        raise web.HTTPRequestEntityTooLarge(api.MAX_REQUEST_BYTES, size)
    if not request.body_exists or (size is not None and size <= _SMALL_BODY_BYTES):
        return Decoder[T](body_type)(await request.read() or b"{}")
    # Or one user could have each of many connections hold most of a large body in memory.
    async with _large_bodies.setdefault(caller_of(request).user, asyncio.Semaphore(2)):
        return Decoder[T](body_type)(await request.read() or b"{}")


def read_query(request: web.Request, query_type: type[T]) -> T:
    try:
        return msgspec.convert(dict(request.query), query_type, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise MalformedMessage(str(error)) from None


def targets_of(ids: list[str]) -> list[Target]:
    if len(ids) > api.MAX_IDS:
        raise PoolError(
            f"a request may name {api.MAX_IDS:,} jobs or clusters, and this names {len(ids):,}",
            remedy="Name whole clusters, or use a constraint.",
        )
    return [parse_target(text) for text in ids]


def check_sizes(request: web.Request, selection: api.Search | api.Act | api.Edit) -> None:
    """These are parsed in one go, on the event loop, and then applied to job after job."""
    if caller_of(request).is_administrator:
        return
    for part in ("constraint", "attributes"):
        if len(encode(getattr(selection, part, None))) > _EXPRESSION_BYTES:
            raise Refused(
                413,
                f"a request's {part} may take {_EXPRESSION_BYTES // 2**10} KiB, and this is longer",
                "Split it up.",
            )


def constraint_of(selection: api.Selection) -> Expr | None:
    try:
        return None if selection.constraint is None else parse(selection.constraint)
    except ParseError as error:
        raise PoolError(
            f"the constraint does not parse: {as_problem(error).cause}", remedy=error.remedy
        ) from None
