"""Which jobs a command line means: any of its ids and owners, and all of its constraints."""

from collections.abc import Iterable
from typing import NamedTuple

from kuntur.classad import Expr, ParseError, all_of, any_of, parse, unparse
from kuntur.cli.condor.flags import WORD, Arguments, Flag
from kuntur.errors import KunturError
from kuntur.model.ids import Target, parse_target

CONSTRAINT = Flag("constraint", 1, "EXPR", "only jobs for which the expression is true")


class Selection(NamedTuple):
    """With no targets and no owners, the constraints choose among all jobs."""

    targets: list[Target]
    owners: list[str]
    constraints: list[Expr]

    @classmethod
    def of(cls, words: Iterable[str], constraints: Iterable[str] = ()) -> "Selection":
        selection = cls([], [], [expression(text, "constraint") for text in constraints])
        for word in words:
            if (target := target_in(word)) is not None:
                selection.targets.append(target)
            else:
                selection.owners.append(word)
        return selection

    @classmethod
    def given(cls, arguments: Arguments) -> "Selection":
        return cls.of(arguments.values(WORD), arguments.values("constraint"))

    @property
    def jobs(self) -> list[str] | None:
        """For the API, which finds ids faster than it tests a constraint."""
        return None if self.owners else [str(target) for target in self.targets] or None

    @property
    def constraint(self) -> str | None:
        """For the API: whatever `jobs` does not say."""
        conditions = list(self.constraints)
        if self.owners:
            choices = [*map(is_target, self.targets), *map(is_owner, self.owners)]
            conditions.append(any_of(*choices))
        if not conditions:
            return None if self.targets else "true"
        return str(all_of(*conditions))


def target_in(word: str) -> Target | None:
    """The job or cluster that a word names; None for a user's name, which may begin with digits."""
    try:
        return parse_target(word)
    except KunturError:
        if not word.strip("0123456789.,- \t\n"):
            raise
        return None


def expression(text: str, role: str) -> Expr:
    """Read an expression from the command line, where a backslash in a string is just that."""
    try:
        return parse(text, old=True)
    except ParseError as error:
        place = f" ({error.where})" if error.where else ""
        raise KunturError(
            f'Parse error in {role} expression "{text[:200]}": {error.cause}{place}',
            remedy=error.remedy,
        ) from None


def condition_of(selection: Selection, others: Iterable[Expr] = ()) -> Expr:
    """All that it says as one expression. `others` are more alternatives to its ids and owners."""
    choices = [*map(is_owner, selection.owners), *others, *map(is_target, selection.targets)]
    return all_of(*selection.constraints, any_of(*choices) if choices else parse("true"))


def is_owner(owner: str) -> Expr:
    return parse(f"{'User' if '@' in owner else 'Owner'} == {unparse(owner)}")


def is_target(target: Target) -> Expr:
    proc = "" if target.proc is None else f" && ProcId == {target.proc}"
    return parse(f"ClusterId == {target.cluster}{proc}")
