"""The OpenAPI document: the server's own routes, with schemas made from the message types."""

import json
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec
from aiohttp import web

import kuntur
from kuntur.model.rights import Right
from kuntur.model.tickets import Ticket
from kuntur.protocol import api, draining, pilots, spooling, tailing, tokens, users, views, why
from kuntur.protocol.absence import Absence
from kuntur.protocol.bindings import Listening
from kuntur.protocol.feed import EventPage
from kuntur.server.access.callers import is_public, needed_by, needs
from kuntur.server.web import answer

_JSON, _LINES, _BYTES = "application/json", "application/x-ndjson", "application/octet-stream"
_VARIABLE = re.compile(r"\{(\w+)(?::(?:[^{}]|\{[^{}]*\})+)?\}")
_MODULE_PATH = re.compile(r"\bkuntur(?:\.[a-z_]+)*\.([a-z_]+)\.(?=[A-Z])")
_NOTHING = dict[str, None]


class Lines(NamedTuple):
    """A line of JSON for each."""

    of: Any


class Operation(NamedTuple):
    """`bytes` and `str` stand for what is not JSON."""

    summary: str
    answer: Any
    body: Any = None
    query: type[msgspec.Struct] | None = None


OPERATIONS = {
    "GET /health": Operation("Whether changes can be stored; 503 if not", views.Health),
    "GET /metrics": Operation("Metrics for Prometheus", str),
    "GET openapi.json": Operation("This document", dict[str, Any]),
    "GET pool": Operation("The server's version and size", api.PoolStatus),
    "POST pool/reconfigure": Operation("Read the configuration again", api.Reconfigured),
    "GET pool/backup": Operation("A tar archive of the queue", bytes),
    "GET overview": Operation("Levels over time", views.Overview, query=views.Period),
    "POST page": Operation("An address of the web page, with a token", views.Visit),
    "GET jobs": Operation("A page of jobs", views.JobList, query=views.BrowseJobs),
    "GET jobs/{job}": Operation("One job and its attempts", views.JobDetail),
    "GET jobs/{job}/tickets": Operation("How each attempt ended", list[Ticket]),
    "GET jobs/{job}/output": Operation(
        "The end of its output file", tailing.Output, query=views.ReadLastOutput
    ),
    "GET jobs/totals": Operation("Queued jobs by status", api.Totals),
    "GET batches": Operation("A page of batches", views.BatchList, query=views.BrowseBatches),
    "POST jobs/search": Operation("Ads of queued jobs", Lines(api.JobPage), api.Search),
    "POST history/search": Operation("Ads of ended jobs", Lines(api.JobPage), api.Search),
    "POST jobs/act": Operation("Hold, release or remove, and the like", api.Outcome, api.Act),
    "POST jobs/edit": Operation("Change attributes", api.Outcome, api.Edit),
    "POST jobs/wait": Operation("Wait for jobs to settle", api.Progress, api.Wait),
    "POST jobs/why": Operation("Explain jobs", list[why.Explanation], why.Question),
    "POST jobs/warnings": Operation("Which new jobs fit no machine", list[str], list[why.Sample]),
    "POST jobs/output": Operation("A running job's output", tailing.Output, tailing.ReadOutput),
    "POST jobs/shell": Operation("A shell in the job that `?job=` names", bytes, bytes),
    "POST events/search": Operation("Events after a cursor", EventPage, api.Follow),
    "POST clusters": Operation("Reserve a cluster id, or `?count=` of them", api.Reservation),
    "GET submissions/room": Operation("Refuse if `?jobs=` more would pass a limit", _NOTHING),
    "PUT submissions/{id}": Operation("Queue jobs", spooling.Submitted, Lines(api.SubmissionLine)),
    "PUT spool/uploads/{id}": Operation("A submission's inputs", _NOTHING, bytes),
    "POST spool/search": Operation(
        "Spooled jobs and their outputs", Lines(spooling.ListingLine), spooling.ListOutputs
    ),
    "POST spool/{cluster}/files": Operation("Spooled outputs", bytes, spooling.ReadFiles),
    "POST spool/{cluster}/part": Operation("Part of one", tailing.Output | None, spooling.ReadPart),
    "POST spool/{cluster}/delivered": Operation("Note a fetch", _NOTHING, spooling.Delivered),
    "GET slots": Operation("The slots' ads", list[api.WireAd]),
    "GET machines": Operation("A page of machines", views.MachineList, query=views.Browse),
    "GET machines/absent": Operation("Machines that are out of contact", list[Absence]),
    "POST machines/drain": Operation("Drain machines", draining.Drained, draining.Drain),
    "GET users": Operation("Users' and groups' shares", users.Shares),
    "POST users": Operation("Change priorities", users.Adjusted, users.Adjustment),
    "GET identity": Operation("Who the caller is", tokens.Identity),
    "GET tokens": Operation("The caller's tokens, or all", list[tokens.TokenInfo]),
    "POST tokens": Operation("Make a token", tokens.IssuedToken, tokens.NewToken),
    "POST tokens/{id}/renew": Operation("Extend a token", tokens.TokenInfo, tokens.Renewal),
    "DELETE tokens/{id}": Operation("Revoke a token", tokens.TokenInfo),
    "PUT bindings": Operation("Serve HTCondor's clients", Listening),
    "DELETE bindings": Operation("Stop serving them", _NOTHING),
    "GET pilots": Operation("The kinds of pilot", list[pilots.Listed]),
    "POST pilots": Operation("Add a kind of pilot", pilots.Added, pilots.Recipe),
    "DELETE pilots/{name}": Operation("Remove a kind of pilot", pilots.Listed),
}


def with_document(routes: list[web.RouteDef]) -> list[web.RouteDef]:
    made: dict[str, Any] = {}

    @needs(Right.READ)
    async def send(request: web.Request) -> web.Response:
        made.update(made or _without_paths(_document(everything)))
        return answer(made)

    everything = [*routes, web.get(f"{api.PREFIX}/openapi.json", send)]
    return everything


def _without_paths(document: dict[str, Any]) -> dict[str, Any]:
    """msgspec tells types of one name apart by their modules, which a client should not know."""
    text = _MODULE_PATH.sub(lambda found: found[1].title(), json.dumps(document))
    return dict(json.loads(text))


def _document(routes: Iterable[web.RouteDef]) -> dict[str, Any]:
    parts = (part for each in OPERATIONS.values() for part in each[1:] if part is not None)
    types = list(dict.fromkeys([api.Problem, *map(_type_of, parts)]))
    found, components = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )
    schemas = dict(zip(types, found, strict=True))
    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        path = _VARIABLE.sub(r"{\1}", route.path)
        if operation := OPERATIONS.get(f"{route.method} {path.removeprefix(f'{api.PREFIX}/')}"):
            described = _described(route, operation, schemas, components)
            paths.setdefault(path, {})[route.method.lower()] = described
    bearer = {"type": "http", "scheme": "bearer"}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Kuntur", "version": kuntur.__version__},
        "security": [{"token": []}],
        "paths": dict(sorted(paths.items())),
        "components": {"schemas": components, "securitySchemes": {"token": bearer}},
    }


def _described(
    route: web.RouteDef, operation: Operation, schemas: dict[Any, Any], components: dict[str, Any]
) -> dict[str, Any]:
    def content(part: Any) -> dict[str, Any]:
        if part is bytes:
            return {"content": {_BYTES: {}}}
        kind = _LINES if isinstance(part, Lines) else "text/plain" if part is str else _JSON
        return {"content": {kind: {"schema": schemas[_type_of(part)]}}}

    parameters: list[dict[str, Any]] = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in _VARIABLE.findall(route.path)
    ]
    if operation.query is not None:
        fields = components[schemas[operation.query]["$ref"].rpartition("/")[2]]["properties"]
        parameters += ({"name": name, "in": "query", "schema": fields[name]} for name in fields)
    described: dict[str, Any] = {
        "summary": operation.summary,
        "parameters": parameters,
        "responses": {
            "200": {"description": "Done", **content(operation.answer)},
            "default": {"description": "Refused", **content(api.Problem)},
        },
    }
    if is_public(route.handler):
        described["security"] = []
    elif right := needed_by(route.handler):
        described["description"] = f"Needs the right {right}."
    if operation.body is not None:
        described["requestBody"] = content(operation.body)
    return described


def _type_of(part: Any) -> Any:
    return part.of if isinstance(part, Lines) else part
