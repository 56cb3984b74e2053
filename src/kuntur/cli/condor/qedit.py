"""`condor_qedit`. All the edits are made to all the jobs, or none is."""

import re
from collections import deque
from collections.abc import Iterator

from kuntur.classad import ClassAd, ParseError, any_of, parse
from kuntur.cli.condor.ad_files import read_ads
from kuntur.cli.condor.addressing import POOL_FLAGS, check_pool
from kuntur.cli.condor.flags import WORD, Arguments, Flag, Given, Syntax
from kuntur.cli.condor.launch import Failure
from kuntur.cli.condor.selection import CONSTRAINT, Selection, is_owner
from kuntur.client.pool import Pool, connect
from kuntur.client.transport import Denied
from kuntur.errors import PoolError

SYNTAX = Syntax(
    "condor_qedit",
    "[CLUSTER[.PROC]... | OWNER] {NAME EXPR | NAME=EXPR}...",
    "Change attributes of queued jobs. A value is an expression, so a string needs its quotes.",
    [
        CONSTRAINT,
        Flag("owner", 1, "NAME", "only this user's jobs"),
        Flag("jobids", 1, "ID,ID", "only these jobs or clusters"),
        Flag("all", 3, "", "every job in the queue"),
        Flag("edits", 1, "FILE", "set the attributes of the ad in FILE, or -", "FORM"),
        *POOL_FLAGS,
    ],
    missing="forward dry-run debug diagnostic",
    examples=["12 RequestMemory 4096", """-constraint 'JobStatus == 5' Note '"try again"'"""],
)

_EDIT = "edit"
_NOTHING_SET = "failed.  No attributes were set."


def main(words: list[str]) -> int:
    arguments = Arguments(_scan(deque(words)))
    if not arguments.last(WORD, "constraint", "owner", "jobids", "all"):
        raise SYNTAX.misuse("there were no jobs specified")
    changes = _changes(arguments)
    if not changes:
        raise SYNTAX.misuse("no attributes were specified")
    listed = " ".join(arguments.values("jobids")).replace(",", " ").split()
    if "jobids" in arguments and not listed:
        raise SYNTAX.misuse("-jobids names no job")
    selection = Selection.of([*arguments.values(WORD), *listed], arguments.values("constraint"))
    if owners := arguments.values("owner"):
        selection.constraints.append(any_of(*map(is_owner, owners)))
    names = sorted(changes)

    check_pool(arguments)
    pool = connect()
    if absent := _first_absent(pool, selection):
        raise _not_set(names[0], f"for job {absent}.")
    try:
        count = pool.edit(selection.jobs, changes, constraint=selection.constraint).changed
    except Denied as error:
        raise _denied(error, selection, names[0]) from None
    except PoolError as error:
        if not error.cause.startswith("Update of"):
            raise  # it may be a lost connection, after which the edit may have been made
        raise _aborted(error.cause, error.remedy or "Submit the job again instead.") from None
    if not count:
        raise _not_set(names[0], _by_constraint(selection))
    for name in names:
        print(f'Set attribute "{name}" for {count} matching jobs.')
    return 0


def _scan(words: deque[str]) -> Iterator[Given]:
    """Plain words choose jobs until something has; then they are edits, even a value of `-1`."""
    chosen = False
    for given in SYNTAX.scan(words):
        if given.name != WORD:
            yield given
        elif not chosen:
            yield given
            while given.value[:1].isdigit() and words and words[0][:1].isdigit():
                yield Given(WORD, (words.popleft(),))
        elif "=" in given.value:
            yield Given(_EDIT, tuple(part.strip() for part in given.value.split("=", 1)))
        elif words:
            yield Given(_EDIT, (given.value, words.popleft()))
        else:
            raise SYNTAX.misuse(f"expression required after attribute {given.value}")
        chosen = chosen or given.name not in ("name", "pool", "edits")


def _changes(arguments: Arguments) -> ClassAd:
    changes = ClassAd()
    for file in arguments.each("edits"):
        for ad in read_ads(file):
            changes.update(ad)
    for edit in arguments.each(_EDIT):
        name, text = edit.values
        if not (name.isascii() and name.isidentifier()):
            raise _aborted(
                f'Update aborted, illegal attribute-name specified for attribute "{name}".',
                "A name has only letters, digits and underscores, and starts with no digit.",
            )
        try:
            changes[name] = parse(text, old=True)
        except ParseError as error:
            raise _aborted(
                f"Update aborted, illegal value for : {name}",
                f"""{error}\nA string needs quotes that the shell leaves alone: '"like this"'.""",
            ) from None
    return changes


def _first_absent(pool: Pool, selection: Selection) -> str | None:
    """Where jobs are named only by their full ids, HTCondor wants every one to be there."""
    if selection.constraint or any(target.proc is None for target in selection.targets):
        return None
    ads = pool.query(selection.jobs, attributes=["ClusterId", "ProcId"])
    queued = {(ad["ClusterId"], ad["ProcId"]) for ad in ads}
    return next((str(target) for target in selection.targets if target not in queued), None)


def _aborted(cause: str, remedy: str) -> Failure:
    return Failure(f"{cause}\nTransaction {_NOTHING_SET}", remedy=remedy)


def _denied(error: Denied, selection: Selection, name: str) -> Failure:
    if protected := re.match(r'Update of protected attribute "(\w+)"', error.cause):
        name = protected[1]
    named = re.match(r"permission denied to edit (?:job )?(\d+\.\d+)", error.cause)
    jobs = [str(target) for target in selection.targets if target.proc is not None]
    how = f"for job {named[1] if named else jobs[0]}." if jobs else _by_constraint(selection)
    return _not_set(name, how, f"{error.cause[0].upper()}{str(error)[1:]}")


def _by_constraint(selection: Selection) -> str:
    chosen = [f"ClusterId == {target.cluster}" for target in selection.targets]
    return f"by constraint: {' || '.join(chosen) or selection.constraint}"


def _not_set(name: str, how: str, remedy: str | None = None) -> Failure:
    return Failure(
        f'Failed to set attribute "{name}" {how}\nQueue transaction {_NOTHING_SET}',
        remedy=remedy or "Only your jobs in the queue can be edited; `condor_q` lists them.",
    )
