"""The running totals of batches and users."""

import random
from collections import Counter

import pytest

from kuntur.scheduler.batch_index import count_states

RUNNER = {"JobUniverse": 7, "DAG_NodesTotal": 3, "JobStatus": 5}


def batches(sim):
    index = sim.scheduler.queue.batches
    list(index.refresh())
    return [index.find(number) for number in index.everyone.batches.all]


def test_a_batch_counts_its_clusters_that_have_left_and_outlasts_them_all(sim):
    sim.add_worker(cpus=1)
    first, second = (sim.submit(JobBatchName="sweep", ExitsWith=code)[0] for code in (0, 1))

    sim.advance(12)
    (batch,) = batches(sim)
    assert (batch.id, batch.clusters.all) == (first.cluster, [second.cluster])
    assert +batch.counts == {"succeeded": 1, "running": 1}

    sim.advance(12)
    assert batches(sim) == []
    ended = sim.scheduler.queue.batches.find(first.cluster)
    assert +ended.counts == {"succeeded": 1, "failed": 1}


def test_nobody_joins_another_users_batch_or_dag(sim):
    (runner,) = sim.submit(owner="ana", **RUNNER)
    for owner in ("ana", "ben"):
        sim.submit(5, owner=owner, DAGManJobId=runner.cluster)
        sim.submit(owner=owner, JobBatchName="sweep")

    assert [each.clusters.all for each in batches(sim)] == [[1, 2], [3], [4], [5]]
    assert (batches(sim)[0].runner, +batches(sim)[0].counts) == ("held", {"idle": 1})


def test_a_renamed_cluster_changes_its_batch(sim):
    for name in ("a", "a", "b"):
        sim.submit(2, JobBatchName=name)

    sim.edit(1, JobBatchName="b")

    assert {each.name: (each.clusters.all, each.counts["idle"]) for each in batches(sim)} == {
        "a": ([2], 2),
        "b": ([1, 3], 4),
    }
    assert [each.ad["JobBatchName"] for each in batches(sim)] == ["a", "b"]


def test_a_sub_dag_counts_as_one_node(sim):
    (outer,) = sim.submit(**RUNNER)
    (inner,) = sim.submit(DAGManJobId=outer.cluster, **RUNNER)
    sim.submit(DAGManJobId=inner.cluster)

    assert [(each.clusters.all, +each.counts) for each in batches(sim)] == [
        ([1, 2, 3], {"held": 1})
    ]


@pytest.mark.parametrize("seed", range(4))
def test_the_totals_are_those_of_a_count_from_scratch(sim, seed):
    chance = random.Random(seed)
    sim.add_worker(cpus=3)

    def ties():
        return chance.choice(
            [{}, {"JobBatchName": chance.choice("ab")}, {"DAGManJobId": chance.randint(1, 20)}]
        )

    for _ in range(120):
        queue = sim.scheduler.queue
        cluster, roll = chance.choice([*queue.clusters] or [None]), chance.random()
        if roll < 0.3 or cluster is None:
            kind = chance.choice(
                [{}, RUNNER, {"JobMaterializeLimit": 1}, {"LeaveJobInQueue": True}]
            )
            sim.submit(chance.randint(1, 3), owner=chance.choice("xy"), RunsFor=2, **kind, **ties())
        elif roll < 0.5:
            sim.edit(cluster, Edited=True, **ties())
        elif roll < 0.75:
            sim.act(chance.choice(["hold", "release", "remove"]), cluster)
        elif roll < 0.98:
            sim.advance(1)
        else:
            sim.crash_server()
            sim.start_server()
            sim.settle()
        if chance.random() < 0.5:
            continue
        found, queue = batches(sim), sim.scheduler.queue
        assert sorted(n for each in found for n in each.clusters.all) == sorted(queue.clusters)
        assert all(queue.batches.find(each.id) is each for each in found)
        for user in (None, "x@domain", "y@domain"):
            own = [each for each in queue.clusters.values() if user in (None, each.user)]
            share, states = queue.batches.share(user), sum(map(count_states, own), Counter())
            assert share.clusters.all == sorted(each.id for each in own)
            assert share.jobs.total() == sum(len(each.jobs) for each in own)
            assert share.jobs["idle"] + share.unadmitted == states["idle"]
            assert (share.jobs["held"], share.jobs["running"]) == (
                states["held"],
                states["running"],
            )
