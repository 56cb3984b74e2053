"""Turn tokens into a syntax tree, by recursive descent that stops at MAX_NESTING."""

from kuntur.classad import times
from kuntur.classad.lexer import Lexer
from kuntur.classad.limits import MAX_NESTING, ParseError, nested_too_deeply
from kuntur.classad.literals import undo_eval
from kuntur.classad.nodes import (
    PRECEDENCE,
    Attribute,
    Call,
    Chain,
    Conditional,
    Group,
    Index,
    ListOf,
    Literal,
    Node,
    Record,
    Select,
    Unary,
)
from kuntur.classad.values import ERROR, INT_MAX, INT_MIN, UNDEFINED, Scalar

_CONSTANTS: dict[str, Scalar] = {
    "true": True,
    "false": False,
    "undefined": UNDEFINED,
    "error": ERROR,
}
_UNARY = frozenset("+-!~")
_TIME_READERS = {"abstime": times.parse_abstime, "reltime": times.parse_reltime}
_LONGEST_INTEGER = len(str(INT_MIN))


def parse_tree(text: str, *, old: bool) -> Node:
    try:
        parser = Parser(text, old=old)
        tree = parser.expression()
    except RecursionError:  # The caller had already used much of the stack.
        raise nested_too_deeply() from None
    if parser.kind != "end":
        raise parser.expected("an operator or the end")
    return tree


class Parser(Lexer):
    """Each level of brackets costs three Python calls, which is what lets MAX_NESTING fit."""

    nesting = -1

    def expression(self) -> Node:
        self._descend()
        parts: list[Node] = []
        while True:
            # Chains that still wait for their last operand, the tightest last.
            unfinished: list[tuple[int, list[Node], list[str]]] = []
            while True:
                node = self._operand()
                level = PRECEDENCE.get(self.kind, -1)
                while unfinished and unfinished[-1][0] > level:
                    _, operands, operators = unfinished.pop()
                    node = Chain((*operands, node), operators)
                if level < 0:
                    break
                if not unfinished or unfinished[-1][0] < level:
                    unfinished.append((level, [], []))
                unfinished[-1][1].append(node)
                unfinished[-1][2].append(self.kind)
                self.advance()
            if not self.accept("?"):
                self.nesting -= 1
                return Conditional((*parts, node)) if parts else node
            parts += (node, self.expression())
            self.require(":")

    def _operand(self) -> Node:
        """Prefix operators, then `a ?: b ?: c`, which binds tighter than they do."""
        nesting = self.nesting
        prefixes = []
        while self.kind in _UNARY and not self._at_negative_number():
            self._descend()
            prefixes.append(self.advance())
        alternatives: list[Node] = []
        while not alternatives or self.accept("?:"):
            node: Node
            if self.kind == "name":
                name = self.advance()
                node = (
                    self._call(name, self._sequence(")")) if self.kind == "(" else Attribute(name)
                )
            elif self.accept("("):
                node = Group(self.expression())
                self.require(")")
            elif self.kind == "{":
                node = ListOf(self._sequence("}"))
            elif self.kind == "[":
                node = self.record()
            else:
                node = self._atom()
            alternatives.append(self._postfixes(node) if self.kind in (".", "[") else node)
        if len(alternatives) > 1:
            node = Chain(alternatives, ["?:"] * (len(alternatives) - 1))
        else:
            node = alternatives[0]
        for prefix in reversed(prefixes):
            node = Unary(prefix, node)
        self.nesting = nesting
        return node

    def _postfixes(self, node: Node) -> Node:
        nesting = self.nesting
        while self.kind in (".", "["):
            if self.advance() == ".":
                node = Select(node, self._name())
            else:
                node = Index(node, self.expression())
                self.require("]")
            if self.kind in (".", "["):
                self._descend()
        self.nesting = nesting
        return node

    def _atom(self) -> Node:
        if self.kind == "string":
            return Literal(self.advance())
        if self.kind == "constant":
            return Literal(_CONSTANTS[self.advance().lower()])
        if self.accept("."):
            return Attribute(self._name(), absolute=True)
        sign = self.advance() if self._at_negative_number() else ""
        if self.kind == "real":
            return Literal(float(sign + self.advance()))
        if self.kind == "integer":
            return Literal(self._integer(sign))
        raise self.expected("a value")

    def _at_negative_number(self) -> bool:
        return self.kind == "-" and self.text[self.end : self.end + 2].lstrip(".")[:1].isdecimal()

    def _integer(self, sign: str) -> int:
        if self.value.endswith("."):
            raise self.error("a number cannot end in a point", "Put a 0 after the point.")
        if self.value[0] == "0" and len(self.value) > 1 and not sign:
            raise self.error("a whole number cannot begin with 0", "Drop the leading zeros.")
        digits = self.advance()
        # HTCondor reads a number that does not fit as 0.
        number = int(sign + digits) if len(digits) <= _LONGEST_INTEGER else 0
        return number if INT_MIN <= number <= INT_MAX else 0

    def _sequence(self, closing: str) -> list[Node]:
        self.advance()
        if self.accept(closing):
            return []
        members = [self.expression()]
        while self.accept(",") or (closing == ")" and self.accept(";")):
            members.append(self.expression())
        if not self.accept(closing):
            raise self.expected(f"`,` or `{closing}`")
        return members

    def _call(self, name: str, arguments: list[Node]) -> Node:
        """A call, unless it is the way that some literal is written."""
        match arguments:
            case [Literal(str(text))] if read_time := _TIME_READERS.get(name.lower()):
                if (value := read_time(text)) is None:
                    raise self.error(
                        f"{name}() cannot read {text[:60]!r}",
                        'Write it like absTime("2025-01-31T09:00:00Z") or relTime("1+02:30:00").',
                    )
                return Literal(value)
            case [Literal(str(text))] if self.old and name == "eval":
                if original := undo_eval(text):
                    return Literal(original)
        return Call(name, arguments)

    def record(self) -> Record:
        self.require("[")
        fields: dict[str, tuple[str, Node]] = {}
        while not self.accept("]"):
            if self.accept(";"):
                continue
            name = self._name()
            self.require("=")
            first_spelling = fields.get(name.lower(), (name,))[0]
            fields[name.lower()] = (first_spelling, self.expression())
            if self.kind not in (";", "]"):
                raise self.expected("`;` or `]`")
        return Record(tuple(fields.values()))

    def _name(self) -> str:
        if self.kind != "name":
            raise self.expected("the name of an attribute")
        return self.advance()

    def _descend(self) -> None:
        self.nesting += 1
        if self.nesting > MAX_NESTING:
            raise nested_too_deeply(self.place)

    def accept(self, kind: str) -> bool:
        if self.kind != kind:
            return False
        self.advance()
        return True

    def require(self, kind: str) -> None:
        if not self.accept(kind):
            raise self.expected(f"`{kind}`")

    def expected(self, wanted: str) -> ParseError:
        if self.kind == "end":
            return self.error(f"expected {wanted}, but the text ends", "Complete the expression.")
        found = self.text[self.start : self.end][:30].partition("\n")[0]
        return self.error(f"expected {wanted}, not `{found}`", self._hint())

    def _hint(self) -> str:
        if self.kind == "=":
            return "To compare, write `==`."
        if self.kind == "name" and self.value.lower() in ("and", "or"):
            return "Join conditions with `&&` or `||`."
        if self.kind == "name" and self.text[: self.start].rstrip()[-1:].isdecimal():
            return "Numbers are decimal and take no unit. Text goes in double quotes."
        return "Look for a missing operator, bracket or pair of double quotes."
