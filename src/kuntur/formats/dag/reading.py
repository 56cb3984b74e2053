"""Give statements their meaning: first those that declare nodes, so that order is free.

Each DAG file and each splice is a scope with names of its own. An included file has none.
"""

import os
from collections.abc import Iterator
from difflib import get_close_matches

from kuntur.formats.dag import node_settings
from kuntur.formats.dag.cycles import refuse_cycles
from kuntur.formats.dag.dag_settings import SETTINGS, use_config
from kuntur.formats.dag.model import Dag, Dependency, InlineText, Node, NodeKind, Variable
from kuntur.formats.dag.options import DagOptions
from kuntur.formats.dag.sources import Source, load, within
from kuntur.formats.dag.words import Statement, Words, plain
from kuntur.formats.words import shortened

_KINDS = {kind.value: kind for kind in NodeKind} | {"NODE": NodeKind.JOB}
_ORDINARY = (NodeKind.JOB, NodeKind.SUBDAG)
_RESERVED = ("PARENT", "CHILD", "ALL-NODES")
_NOT_FOR_FINAL = ("RETRY", "ABORT-DAG-ON", "DONE")


def read_dag(options: DagOptions, *, cwd: str | os.PathLike[str]) -> Dag:
    """Raises SubmitError, with the file and line. Nodes' own files are not opened."""
    dag, folder = Dag(options.files), os.path.abspath(cwd)
    if options.config_file:
        use_config(dag, os.path.join(folder, options.config_file), "-config")
    for number, file in enumerate(options.files):
        source = load(file, os.path.dirname(file) if options.use_dag_dir else "", folder)
        prefix = f"{number}." if len(options.files) > 1 else ""
        # A stack of generators, as splices may be nested deeper than Python's calls.
        unfinished = [_Scope(dag, source, folder, prefix, None).read()]
        while unfinished:
            if splice := next(unfinished[-1], None):
                unfinished.append(splice.read())
            else:
                unfinished.pop()
    refuse_cycles(dag)
    dag.warnings += _idle_limits(dag)
    dag.warnings = list(dict.fromkeys(dag.warnings))
    return dag


def _idle_limits(dag: Dag) -> Iterator[str]:
    used = {node.category for node in dag.nodes if node.category}
    unlimited = list(used - dag.category_limits.keys())[:100]
    for category in [each for each in dag.category_limits if each not in used][:100]:
        if near := get_close_matches(category, unlimited, n=1, cutoff=0.8):
            yield f"MAXJOBS {category} limits no node. Did you mean the category {near[0]}?"


class _Scope:
    def __init__(
        self, dag: Dag, source: Source, cwd: str, prefix: str, outer: "_Scope | None"
    ) -> None:
        self._dag = dag
        self._source = source
        self._cwd = cwd
        self._prefix = prefix
        self._is_splice = outer is not None
        self._descriptions: dict[str, InlineText] = dict(outer._descriptions) if outer else {}
        self._nodes: dict[str, int] = {}
        self._splices: dict[str, _Scope] = {}
        self._declared_at: dict[str, str] = {}
        self._variables: dict[Node, dict[str, Variable]] = {}
        self._pins: dict[str, dict[int, list[int]]] = {"PIN_IN": {}, "PIN_OUT": {}}
        self._first_dependency = len(dag.dependencies)
        self._initial: list[int] = []
        self._terminal: list[int] = []

    def read(self) -> Iterator["_Scope"]:
        """Yields each splice, which must be read before this goes on."""
        others = []
        for statement, _ in self._statements():
            if statement.keyword == "SUBMIT-DESCRIPTION":
                self._describe(Words(statement))
        for statement, source in self._statements():
            if statement.keyword in _KINDS:
                self._declare(Words(statement))
            elif statement.keyword == "SPLICE":
                name = self._new_name(Words(statement))
                inner, prefix = source.inner[statement.where], f"{self._prefix}{name}+"
                self._splices[name] = _Scope(self._dag, inner, self._cwd, prefix, self)
                yield self._splices[name]
            elif statement.keyword != "SUBMIT-DESCRIPTION":
                others.append(statement)
        self._first_dependency = len(self._dag.dependencies)
        for statement in others:
            words = Words(statement)
            self._apply(words)
            words.end()
        for node, variables in self._variables.items():
            node.variables = tuple(variables.values())
        if self._is_splice:
            self._find_ends()

    def _statements(self) -> Iterator[tuple[Statement, Source]]:
        files = [(self._source, iter(self._source.statements))]
        while files:
            source, statements = files[-1]
            for statement in statements:
                if statement.keyword == "INCLUDE":
                    included = source.inner[statement.where]
                    files.append((included, iter(included.statements)))
                    break
                yield statement, source
            else:
                files.pop()

    def _describe(self, words: Words) -> None:
        name = words.take("a name")
        if words.inline is None:
            raise words.fault("SUBMIT-DESCRIPTION lacks its description")
        words.take("a description")
        words.end()
        earlier = self._descriptions.get(name)
        if earlier and earlier.text != words.inline.text and f"{name} {{" in self._declared_at:
            cause = f"the description {name} is also at {earlier.file}:{earlier.first_line - 1}"
            raise words.fault(cause, "Rename one of them.")
        self._declared_at[f"{name} {{"] = words.where
        self._descriptions[name] = words.inline

    def _new_name(self, words: Words) -> str:
        name = words.take("a name")
        if plain(name) in _RESERVED:
            raise words.fault(f"{name} is a reserved word", "Choose another name.")
        if "+" in name or len(name.split()) != 1:
            raise words.fault(f"the name `{shortened(name)}` holds a `+` or a space", "Use `_`.")
        if name in self._declared_at:
            cause = f"the name {shortened(name)} is taken already, at {self._declared_at[name]}"
            raise words.fault(cause, "Rename one of them.")
        self._declared_at[name] = words.where
        return name

    def _declare(self, words: Words) -> None:
        kind = _KINDS[words.keyword]
        if kind is NodeKind.SUBDAG:
            words.choice("EXTERNAL")
        name = self._new_name(words)
        node = Node(self._prefix + name, kind, words.where, words.take("a file"))
        if kind is not NodeKind.SUBDAG:
            node.inline = words.inline or self._descriptions.get(node.file)
        node.directory = self._source.directory
        while option := words.option("DIR", "NOOP", "DONE"):
            if option == "DIR":
                node.directory = within(self._source.directory, words.take("a folder"))
            node.noop |= option == "NOOP"
            node.done |= option == "DONE"
        words.end()
        if kind is NodeKind.FINAL:
            self._check_final(node, words)
        self._nodes[name] = self._dag.positions[node.name] = len(self._dag.nodes)
        self._dag.nodes.append(node)

    def _check_final(self, node: Node, words: Words) -> None:
        if self._is_splice:
            remedy = "Move it to the outer DAG, or use SUBDAG EXTERNAL in place of SPLICE."
            raise words.fault("a splice cannot have a FINAL node", remedy)
        if other := self._dag.final:
            cause = f"there is a FINAL node already: {other.name}, at {other.where}"
            raise words.fault(cause, "Keep one of them.")
        if node.done:
            raise words.fault("a FINAL node cannot be DONE", "Use NOOP to skip its job.")

    def _apply(self, words: Words) -> None:
        dag = self._dag
        match words.keyword:
            case "PARENT":
                self._link(words)
            case "VARS":
                nodes = self._chosen(words.take("a node"), words)
                given = {v.name.lower(): v for v in node_settings.variables(words, dag.warnings)}
                for node in nodes:
                    self._variables.setdefault(node, {}).update(given)
            case "CATEGORY":
                nodes, category = self._chosen(words.take("a node"), words), self._category(words)
                for node in nodes:
                    node.category = category
            case "MAXJOBS":
                # A splice has been read by now, so the outer DAG has the last word.
                category = self._category(words)
                dag.category_limits[category] = words.integer("the limit", 0)
            case "SAVE_POINT_FILE":
                self._save_point(words)
            case "PIN_IN" | "PIN_OUT":
                position = self._linkable(words.take("a node"), words)
                pin = words.integer("the pin", 1)
                self._pins[words.keyword].setdefault(pin, []).append(position)
            case "CONNECT":
                self._connect(words)
            case "REJECT":
                raise words.fault("REJECT forbids running this DAG", "Remove the line to run it.")
            case keyword if keyword in SETTINGS and self._is_splice:
                dag.warnings.append(f"{words.where}: {keyword} has no effect in a splice.")
                words.rest()
            case keyword if keyword in SETTINGS:
                SETTINGS[keyword](dag, words, within(self._cwd, self._source.directory))
            case keyword:
                name, fields = node_settings.CHANGES[keyword](words)
                for node in self._chosen(name, words):
                    if node.kind is NodeKind.FINAL and keyword in _NOT_FOR_FINAL:
                        cause = f"{keyword} does not apply to the FINAL node"
                        raise words.fault(cause, "Remove the line.")
                    for field, value in fields.items():
                        setattr(node, field, value)

    def _category(self, words: Words) -> str:
        """One that starts with `+` is shared by all splices."""
        name = words.take("a category")
        return self._prefix + name if self._is_splice and name[0] != "+" else name

    def _save_point(self, words: Words) -> None:
        node = self._dag.nodes[self._position(words.take("a node"), words)]
        primary = os.path.basename(self._dag.files[0])
        file = words.take("a file") if words else f"{node.name}-{primary}.save"
        node.save_file = DagOptions(self._dag.files).save_path(file)

    def _link(self, words: Words) -> None:
        names = list(words)
        middle = next((at for at, name in enumerate(names) if name.upper() == "CHILD"), None)
        if not middle or middle == len(names) - 1:
            lacking = "the word CHILD" if middle is None else "a child" if middle else "a parent"
            raise words.fault(f"PARENT lacks {lacking}")
        parents: list[int] = []
        children: list[int] = []
        for name in names[:middle]:
            splice = self._splices.get(name)
            parents += splice._terminal if splice else [self._linkable(name, words)]
        for name in names[middle + 1 :]:
            splice = self._splices.get(name)
            children += splice._initial if splice else [self._linkable(name, words)]
        self._depend(parents, children, words)

    def _connect(self, words: Words) -> None:
        sides = []
        for kind in ("PIN_OUT", "PIN_IN"):
            if (name := words.take("a splice")) not in self._splices:
                raise words.fault(f"there is no splice called {shortened(name)}")
            pins = self._splices[name]._pins[kind]
            if not pins or max(pins) != len(pins):
                cause = f"the splice {name} needs {kind} lines numbered from 1, with no gap"
                raise words.fault(cause, "Add the missing ones to its file.")
            sides.append(pins)
        outs, ins = sides
        if len(outs) != len(ins):
            cause = f"the splices have unlike numbers of pins: {len(outs)} out and {len(ins)} in"
            raise words.fault(cause, "Give each PIN_OUT a PIN_IN of the same number.")
        for pin, parents in outs.items():
            self._depend(parents, ins[pin], words)

    def _depend(self, parents: list[int], children: list[int], words: Words) -> None:
        if parents and children:  # a splice may be empty
            once = tuple(dict.fromkeys(parents)), tuple(dict.fromkeys(children))
            self._dag.dependencies.append(Dependency(*once, words.where))

    def _find_ends(self) -> None:
        own = [at for at in self._nodes.values() if self._dag.nodes[at].kind in _ORDINARY]
        links = self._dag.dependencies[self._first_dependency :]
        parents = {parent for link in links for parent in link.parents}
        children = {child for link in links for child in link.children}
        splices = self._splices.values()
        initial = own + [at for splice in splices for at in splice._initial]
        terminal = own + [at for splice in splices for at in splice._terminal]
        self._initial = [at for at in initial if at not in children]
        self._terminal = [at for at in terminal if at not in parents]
        self._splices.clear()

    def _chosen(self, name: str, words: Words) -> list[Node]:
        if name in self._nodes or plain(name) != "ALL-NODES" or words.keyword == "DONE":
            return [self._dag.nodes[self._position(name, words)]]
        nodes = (self._dag.nodes[position] for position in self._nodes.values())
        return [node for node in nodes if node.kind in _ORDINARY]

    def _linkable(self, name: str, words: Words) -> int:
        position = self._position(name, words)
        if (kind := self._dag.nodes[position].kind) not in _ORDINARY:
            cause = f"{name} is a {kind.value} node, which can have no parent or child"
            raise words.fault(cause, "Take it out of this line, or make it a JOB.")
        return position

    def _position(self, name: str, words: Words) -> int:
        if name in self._nodes:
            return self._nodes[name]
        if name in self._splices:
            cause = f"{name} is a splice, and {words.keyword} needs a node"
            raise words.fault(cause, "Put the line in the splice's file, or use SUBDAG EXTERNAL.")
        if plain(name) == "ALL-NODES":
            raise words.fault(f"{words.keyword} does not take ALL_NODES", "Name each node.")
        raise words.fault(f"unknown node {shortened(name)}", self._advice_on(name))

    def _advice_on(self, name: str) -> str:
        if name.startswith("#"):
            return "A comment needs a line of its own."
        if name.partition("+")[0] in self._splices:
            return "Only a splice's own file can name its nodes. Here, name the whole splice."
        known = {each.lower(): each for each in (*self._nodes, *self._splices)}
        if near := get_close_matches(name[:200].lower(), known, n=1, cutoff=0.7):
            return f"Did you mean {known[near[0]]}?"
        return f"Declare it with a line `JOB {shortened(name)} SUBMIT_FILE`."
