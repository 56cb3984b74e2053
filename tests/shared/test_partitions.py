"""Workers in network namespaces of their own, with no folder in common, through a partition."""

import contextlib
import os
import signal
from pathlib import Path

import psutil
import pytest
from support.namespaces import network
from support.pools import program, until
from support.probes import enders, is_alive, logged, milestones

# It ends when the test signals it, since they have no file in common.
SCRIPT = "trap 'cat input > result.$1; exit 0' USR1\necho up\nsleep 600 &\nwait"


@pytest.fixture
def hosts():
    with network(4) as made:
        yield made


def programs_on(worker):
    """The process of each job that runs there and can take its signal, by its argument."""
    found = {}
    for process in psutil.Process(worker.home.pid("starter")).children():
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.children() and "job.sh" in " ".join(process.cmdline()):
                found[process.cmdline()[-1]] = process.pid
    return found


@pytest.mark.timeout(300)
def test_three_workers_run_jobs_over_tls_through_a_partition(hosts, new_shared_pool, folder):
    server_host, *worker_hosts = hosts
    pool = new_shared_pool(host="", prefix=server_host.prefix)
    port = pool.address.lstrip(":")
    addresses = [server_host.ipv4, f"[{server_host.ipv6}]", server_host.ipv4]
    workers = [
        pool.add_worker(
            "NUM_CPUS=3",
            tokens=[pool.join_token("--address", f"{address}:{port}")],
            prefix=host.hiding(folder, pool.home.path),
        )
        for host, address in zip(worker_hosts, addresses, strict=True)
    ]
    assert set(server_host.listening_ports()) == {port}
    assert [host.listening_ports() for host in worker_hosts] == [[], [], []]

    Path("input").write_text("from the server's disk\n")
    program("job.sh", SCRIPT)
    jobs = {
        "untouched": (workers[0], 600),
        "rides_it_out": (workers[1], 600),
        "ends_meanwhile": (workers[1], 600),
        "loses_its_lease": (workers[2], 20),
    }
    clusters = {
        name: pool.submit(
            f"executable = job.sh\narguments = {name}\ntransfer_input_files = input\n"
            f'rank = Machine == "{worker.name}"\njob_lease_duration = {lease}\n'
            f"log = {name}.log\nqueue"
        )
        for name, (worker, lease) in jobs.items()
    }
    pids = {
        name: until(lambda n=name, w=worker: programs_on(w).get(n), f"{name} to start")
        for name, (worker, _) in jobs.items()
    }
    until(lambda: pool.api.wait(timeout=0).running == len(jobs), "the server to know of that")

    for host in worker_hosts[1:]:
        host.drop_everything()
    os.kill(pids["ends_meanwhile"], signal.SIGUSR1)
    until(lambda: 22 in logged("rides_it_out.log")[0], "the server to notice")
    assert "out of contact" in pool.run("kuntur", "q").stdout
    assert "out of contact" in pool.run("kuntur", "why", clusters["rides_it_out"]).stdout
    assert not Path("result.ends_meanwhile").exists()

    again = until(lambda: programs_on(workers[0]).get("loses_its_lease"), "it to run elsewhere")
    assert not is_alive(pids["loses_its_lease"])
    for host in worker_hosts[1:]:
        host.heal()
    until(lambda: 23 in logged("rides_it_out.log")[0], "the worker to return")
    for pid in (pids["untouched"], pids["rides_it_out"], again):
        os.kill(pid, signal.SIGUSR1)

    assert pool.api.wait(list(clusters.values()), timeout=60).succeeded == len(jobs)
    assert {name: milestones(logged(f"{name}.log")[0]) for name in jobs} == {
        "untouched": [0, 1, 5],
        "rides_it_out": [0, 1, 22, 23, 5],
        "ends_meanwhile": [0, 1, 22, 23, 5],
        "loses_its_lease": [0, 1, 22, 24, 4, 1, 5],
    }
    assert enders(pool, f"{clusters['loses_its_lease']}.0") == ["lease", "job"]
    for name in jobs:
        assert Path(f"result.{name}").read_text() == "from the server's disk\n"
    pool.wait_for(workers[2])
