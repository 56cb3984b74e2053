"""DAG files, read into a plain `Dag`.

    dag = read_dag(DagOptions(("diamond.dag",)), cwd=cwd)
    NodeReader(config, cwd=cwd, environ=os.environ).read(dag.nodes[0])   # from `jobs`

`sources` cuts files into statements, `words` takes a statement apart, `reading` gives it its
meaning, and `cycles` checks the result. Reading creates and changes no file.

Beside the DAG itself: `options` and `own_knobs` say how to run it, `runner_job` writes the text of
its `.condor.sub`, and `rescue` keeps its rescue files. Running it is the work of `kuntur.dag`.
"""

from kuntur.formats.dag.model import Dag, Node, NodeKind
from kuntur.formats.dag.options import DagOptions
from kuntur.formats.dag.reading import read_dag

__all__ = ["Dag", "DagOptions", "Node", "NodeKind", "read_dag"]
