"""The core, on seeded random DAGs: order, throttles, retries, and replay from any point."""

import random
from collections import Counter

import pytest

from kuntur.dag import facts
from kuntur.dag.nodes import Phase
from kuntur.dag.rules import Rules
from kuntur.dag.workflow import Workflow
from kuntur.formats.dag.model import Dag, Dependency, Node, NodeKind, Script

SCRIPT = Script(("script",), "my.dag:1")


def random_dag(dice):
    dag = Dag(("my.dag",), category_limits={"narrow": dice.randint(1, 2)})
    for number in range(size := dice.randint(2, 14)):
        node = Node(f"n{number}", NodeKind.JOB, "my.dag:1", "node.sub")
        node.pre, node.post = (dice.choice([None, None, SCRIPT]) for _ in range(2))
        node.retries, node.priority = dice.randint(0, 2), dice.randint(0, 2)
        node.category, node.done = dice.choice([None, "narrow"]), dice.random() < 0.1
        dag.positions[node.name] = number
        dag.nodes.append(node)
    for _ in range(dice.randint(0, size)):
        chosen = sorted(dice.sample(range(size), dice.randint(2, min(size, 4))))
        cut = dice.randint(1, len(chosen) - 1)
        dag.dependencies.append(Dependency(tuple(chosen[:cut]), tuple(chosen[cut:]), "my.dag:1"))
    return dag


def parents_of(dag, run):
    position = dag.positions[run.name]
    return {at for link in dag.dependencies if position in link.children for at in link.parents}


@pytest.mark.parametrize("first_seed", range(0, 600, 200))
def test_any_dag_keeps_its_order_and_limits_through_crashes(first_seed):
    for seed in range(first_seed, first_seed + 200):
        try:
            play(random.Random(seed))
        except AssertionError as error:
            raise AssertionError(f"seed {seed}") from error


def play(dice):
    dag, rules = random_dag(dice), Rules(max_jobs=dice.randint(0, 3), max_pre=dice.randint(0, 2))
    workflow, journal = Workflow(dag, rules), []
    jobs, scripts, submits = [], [], Counter()

    def tell(fact):
        journal.append(fact)
        workflow.apply(fact)

    while workflow.exit_status is None:
        while starting := workflow.next_script(0):
            scripts.append((starting[0].name, starting[1]))
        while run := workflow.next_node():
            assert all(workflow.runs[at].phase is Phase.DONE for at in parents_of(dag, run))
            submits[run.name, run.retries] += 1
            cluster = facts.Cluster(len(journal) + 1, dice.randint(1, 2))
            jobs += [(cluster.id, proc, run.node) for proc in range(cluster.size)]
            tell(facts.Submitting(run.name, "id", (cluster,)))
        queued = {node for _, _, node in jobs}
        assert len(queued) <= (rules.max_jobs or len(queued))
        assert sum(node.category == "narrow" for node in queued) <= dag.category_limits["narrow"]
        assert sum(kind == "PRE" for _, kind in scripts) <= (rules.max_pre or len(scripts))
        assert jobs or scripts, "it waits for nothing"

        status = int(dice.random() < 0.25)
        if dice.random() < 0.1:
            before, workflow, scripts = workflow, Workflow(dag, rules), []
            for fact in journal:
                workflow.apply(fact)
            workflow.resume()
            assert [run.phase for run in workflow.runs] == [run.phase for run in before.runs]
        elif scripts and (not jobs or dice.random() < 0.5):
            tell(facts.ScriptEnded(*scripts.pop(dice.randrange(len(scripts))), status))
        else:
            tell(facts.JobEnded(*jobs.pop(dice.randrange(len(jobs)))[:2], status))

    assert set(submits.values()) <= {1}
    for run in workflow.runs:
        is_barred = any(workflow.runs[at].phase is not Phase.DONE for at in parents_of(dag, run))
        expected = [Phase.FUTILE] if is_barred else [Phase.DONE, Phase.ERROR]
        assert run.phase in ([Phase.DONE] if run.node.done else expected)
        assert run.phase is not Phase.ERROR or run.retries == run.node.retries
    assert workflow.exit_status == any(run.phase is Phase.ERROR for run in workflow.runs)
