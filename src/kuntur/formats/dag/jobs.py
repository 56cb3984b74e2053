"""Read a node's submit description, with its VARS, as if from its DIR."""

import os
from collections.abc import Iterable, Mapping

from kuntur.errors import SubmitError
from kuntur.formats.config import Config
from kuntur.formats.dag.model import Node
from kuntur.formats.dag.sources import within
from kuntur.formats.macros import Definition
from kuntur.formats.submit import Description, SubmitText
from kuntur.formats.submit.reading import read_for_node
from kuntur.formats.submit.setting import Setting
from kuntur.formats.text import read_text


class NodeReader:
    """`append_vars` decides for the VARS that say neither PREPEND nor APPEND."""

    def __init__(
        self,
        config: Config,
        *,
        cwd: str | os.PathLike[str],
        environ: Mapping[str, str],
        append_vars: bool = False,
    ) -> None:
        self._config = config
        self._cwd = os.path.abspath(cwd)
        self._environ = environ
        self._append_vars = append_vars

    def folder(self, node: Node) -> str:
        return os.path.normpath(within(self._cwd, node.directory))

    def text(self, node: Node, file: str | None = None) -> SubmitText:
        """A file is read anew each time, since a PRE script may have written it."""
        if node.inline:
            return SubmitText(node.inline.text, node.inline.file, node.inline.first_line)
        name = within(node.directory, file or node.file)
        try:
            text = read_text(within(self._cwd, name), error=SubmitError, where=node.where)
        except SubmitError as error:
            folder = os.path.dirname(node.where.rpartition(":")[0])
            if folder and os.path.isfile(os.path.join(self._cwd, folder, name)):
                error.remedy = f"It is in {folder}: submit the DAG from there, or with -usedagdir."
            raise
        return SubmitText(text, name)

    def read(
        self,
        node: Node,
        *,
        macros: Mapping[str, object] | None = None,
        append: Iterable[str] = (),
        file: str | os.PathLike[str] | None = None,
    ) -> Description:
        """Raises SubmitError, and so may making the jobs, which are not rehearsed.

        `macros` come first, and the lines of `append` last. `file` stands for the node's own, as
        a sub-DAG's submit file does.
        """
        given = {"JOB": node.name, "NODE_NAME": node.name, "DAG_NODE_NAME": node.name}
        given |= {name: str(value) for name, value in (macros or {}).items()}
        before = [Definition(name, value, node.where) for name, value in given.items()]
        after: list[Definition] = []
        for name, value, appended in node.variables:
            is_late = self._append_vars if appended is None else appended
            (after if is_late else before).append(Definition(name, value, node.where))
        name = os.fspath(file or node.file)
        submit_file = None if node.inline else name
        setting = Setting(self._config, self.folder(node), self._environ, submit_file, False)
        return read_for_node(self.text(node, name), setting, before, after, append)
