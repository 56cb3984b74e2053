"""Each node has its own files, and one that several name is never torn."""

import asyncio
import itertools
import re
from pathlib import Path

import pytest
from support.pools import program, until
from support.simulation import SimulatedPool

from kuntur.files.spool import Spool
from kuntur.model.ids import AttemptId
from kuntur.model.jobs import NODE_PLACEHOLDER
from kuntur.model.transfers import Rename
from kuntur.protocol.spooling import Declared
from kuntur.server.transfers.node_outputs import NodeOutputs
from kuntur.server.user_files import UserFiles

# Node 0 is the first to end, so that each of the others has a chance to replace its files.
NODES = """
echo "node $1 read $(cat) and $(cat data.$1)"
echo "from node $1" >&2
echo $1 >own.$1
echo $1 >moved
mkdir parts parts/empty.$1; echo $1 >parts/$1; echo $1 >parts/clash
if (($1 == 0)); then echo result >result; exit; fi
until [[ -e $2/go ]]; do sleep 0.05; done
((_CONDOR_PROCNO != 2)) || exit 3
"""
EACH_ITS_OWN = """
universe = parallel
executable = nodes.sh
arguments = $(Node) {folder}
input = in.$(Node)
output = out.$(Node)
error = err
log = log.$(Node)
stream_output = true
should_transfer_files = YES
transfer_input_files = data.$(Node)
transfer_output_files = own.$(Node), moved, parts, result
transfer_output_remaps = "moved = moved.$(Node)"
+ParallelShutdownPolicy = "WAIT_FOR_ALL"
machine_count = 1
queue
machine_count = 2
queue
"""


def text_of(name):
    return Path(name).read_text().strip()


def test_spooled_nodes_each_get_and_bring_their_own_files(pool, folder):
    program("nodes.sh", NODES)
    for node in range(3):
        Path(f"in.{node}").write_text(f"input {node}")
        Path(f"data.{node}").write_text(f"data {node}")
    (cluster,) = pool.api.submit(text=EACH_ITS_OWN.format(folder=folder), spool=True).clusters
    for node in range(3):
        Path(f"in.{node}").unlink()

    def kuntur(*words, check=True):
        result = pool.run("kuntur", *words, check=check)
        assert NODE_PLACEHOLDER not in result.stdout + result.stderr
        return result.stdout + result.stderr

    def streamed():
        pool.api.fetch(cluster)
        return Path("out.2").exists() and text_of("out.2")

    assert until(streamed) == "node 2 read input 2 and data 2"
    until(lambda: pool.api.why(cluster)[0].nodes[0].state == "ended")
    assert kuntur("tail", cluster) == "node 0 read input 0 and data 0\n"
    assert kuntur("tail", "--stderr", "--node", 2, cluster) == "from node 2\n"
    assert "NODES" in (listing := kuntur("q", cluster)) and "nodes.sh $(Node)" in listing
    assert f"{cluster}.1 node 2" in (slots := kuntur("status"))
    assert re.search(r"^slot1@\S+ +\S+ +(\d+ jobs?, )?\d+ nodes? ", slots, re.MULTILINE)

    Path("go").touch()
    assert "1 node failed" in kuntur("wait", cluster)
    assert pool.api.fetch(cluster).problems == []
    for node in range(3):
        assert text_of(f"out.{node}") == f"node {node} read input {node} and data {node}"
        assert {text_of(f"{name}{node}") for name in ("own.", "moved.", "parts/")} == {str(node)}
        assert Path(f"parts/empty.{node}").is_dir()
    assert list(map(text_of, ("err", "result", "parts/clash"))) == ["from node 0", "result", "0"]
    assert f"015 ({cluster:03}.000.000)" in text_of("log.0")
    assert "$(Node).err" in kuntur("tail", "--stderr", "--node", 2, cluster, check=False)
    why = kuntur("why", cluster)
    assert why.startswith(f"Job {cluster} succeeded.") and "| from node 2" in why


def test_nodes_that_write_in_place_leave_one_output_to_the_first(pool, folder):
    program("nodes.sh", 'echo "node $_CONDOR_PROCNO" $(seq $((_CONDOR_PROCNO * 9)))')
    Path("job.sub").write_text(
        "universe = parallel\nexecutable = nodes.sh\nmachine_count = 3\noutput = out\n"
        'should_transfer_files = NO\n+ParallelShutdownPolicy = "WAIT_FOR_ALL"\nqueue'
    )

    assert "Output is in out." in pool.run("kuntur", "run", "job.sub").stdout
    assert Path("out").read_text() == "node 0\n"


def test_nodes_that_are_stopped_after_node_0_bring_what_they_have(pool, folder):
    program(
        "nodes.sh",
        f"(($1 == 2)) || touch part.$1\ntouch {folder}/up.$1\n(($1 == 0)) || exec sleep 300\n"
        f"until [[ -e {folder}/up.1 ]]; do sleep 0.05; done",
    )
    cluster = pool.submit(
        "universe = parallel\nexecutable = nodes.sh\narguments = $(Node)\nmachine_count = 3\n"
        "should_transfer_files = YES\ntransfer_output_files = part.$(Node)\nqueue"
    )

    assert pool.finish(cluster)["HoldReasonCode"] == 12
    assert sorted(path.name for path in folder.glob("part.*")) == ["part.0", "part.1"]
    (answer,) = pool.api.why(cluster)
    assert answer.cause.startswith("Node 0 had finished, so node 2 on ")
    assert answer.cause.endswith("leaving no part.2.")
    assert "WAIT_FOR_ALL" in answer.advice[0].submit_lines[0]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_lowest_nodes_copy_stays_though_the_server_restarts(tmp_path, folder, order):
    sim = SimulatedPool(tmp_path)
    (job,) = sim.submit_gang(3)
    files = UserFiles(None, Spool(tmp_path))

    def send(attempt, node):
        staged = folder / "staged"
        staged.write_text(f"{attempt}.{node}")
        outputs, rename = NodeOutputs(sim.scheduler.queue, files), Rename(str(staged), target)
        asyncio.run(outputs.publish(AttemptId(*job, attempt, node), [rename], replay=False))
        sim.settle()
        sim.crash_server()
        sim.start_server()

    target = str(folder / "result")
    for node in order:
        send(1, node)
    assert [(path.name, path.read_text()) for path in folder.iterdir()] == [("result", "1.0")]
    send(2, 2)
    assert text_of(target) == "2.2"
    sim.store.close()


def test_declared_node_stands_for_one_number_and_nothing_else():
    declared = Declared((f"/a/{NODE_PLACEHOLDER}0/out.{NODE_PLACEHOLDER}",))

    assert declared.covers("/a/120/out.12") and declared.covers("/a/00/out.0/inside")
    for path in ("/a/120/out.13", "/a/0/out.", "/a/x0/out.x", "/a/10/out.1/../b", "/b/10/out.1"):
        assert not declared.covers(path), path
