"""What a release offered is offered for ever.

`offered.txt` only grows. To add what is new, run this with KUNTUR_TEST_OFFER=1.
"""

import contextlib
import inspect
import os
import re
from pathlib import Path

import click
from support.probes import request

import kuntur
import kuntur.classad
from kuntur.cli import group
from kuntur.cli.condor import COMMANDS
from kuntur.host.endpoints import LocalEndpoint

OFFERED = Path(__file__).with_name("offered.txt")
NOT_PUBLIC = {"to_wire", "from_wire", "own_items", "own_names", "references", "own", "self", "cls"}


def of_python(name, value):
    yield name
    if inspect.isfunction(value):
        yield from (f"{name}({each})" for each in inspect.signature(value).parameters)
    elif inspect.isclass(value):
        for member in vars(value):
            if not member.startswith("_") and member not in NOT_PUBLIC:
                yield from of_python(f"{name}.{member}", getattr(value, member))


def of_command(name, command):
    yield name
    for option in command.params:
        if isinstance(option, click.Option) and not option.hidden:
            yield from (f"{name} {flag}" for flag in (*option.opts, *option.secondary_opts))
    if isinstance(command, click.Group):
        context = click.Context(command)
        for word in command.list_commands(context):
            yield from of_command(f"{name} {word}", command.get_command(context, word))


def of_http(document):
    for path, operations in document["paths"].items():
        yield from (f"{method.upper()} {path}" for method in operations)
    for name, schema in document["components"]["schemas"].items():
        yield from (f"{name}: {field}" for field in schema.get("properties", ()))


def metrics(pool):
    with contextlib.closing(LocalEndpoint(pool.home).connection()) as connection:
        connection.request("GET", "/metrics")
        return connection.getresponse().read().decode()


def offered_now(pool):
    for module in (kuntur, kuntur.classad):
        for name in module.__all__:
            lines = of_python(f"{module.__name__}.{name}", getattr(module, name))
            yield from (line for line in lines if line.partition("(")[2][:-1] not in NOT_PUBLIC)
    yield from (
        f"kuntur.KunturError.{name}" for name in vars(kuntur.KunturError("")) if name[0] != "_"
    )
    yield from re.findall(r"# TYPE (kuntur_\w+)", metrics(pool))
    yield from of_command("kuntur", group._kuntur)
    yield from COMMANDS
    yield from of_http(request(pool, "GET", "/openapi.json")[1])


def test_nothing_is_withdrawn_and_nothing_is_offered_by_accident(pool):
    now, promised = set(offered_now(pool)), set(OFFERED.read_text().splitlines())
    if os.environ.get("KUNTUR_TEST_OFFER"):
        promised |= now
        OFFERED.write_text("".join(f"{line}\n" for line in sorted(promised)))

    assert promised - now == set(), "these were withdrawn"
    assert now - promised == set(), "these are new: make them private, or add them"
