"""The addresses and ports by which the nodes of a parallel job find each other."""

import socket
import subprocess
import sys

import pytest
from support.namespaces import network

from kuntur.errors import KunturError
from kuntur.protocol.nodes import Whereabouts, addresses
from kuntur.worker import network as worker_network
from kuntur.worker.network import HostNetwork

BESIDE_SERVER = Whereabouts(network="a", others=["192.0.2.1", "10.0.0.1"])
REMOTE = Whereabouts("10.0.0.2", "10.0.0.1", "b", ["10.0.0.2"])
TUNNELLED = Whereabouts(network="c", others=["10.0.0.3"])


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ([BESIDE_SERVER, BESIDE_SERVER], ["127.0.0.1", "127.0.0.1"]),
        ([BESIDE_SERVER, REMOTE], ["10.0.0.1", "10.0.0.2"]),
        ([TUNNELLED, REMOTE, BESIDE_SERVER], ["10.0.0.3", "10.0.0.2", "10.0.0.1"]),
    ],
)
def test_loopback_is_given_only_to_nodes_that_share_it(nodes, expected):
    assert addresses(nodes) == expected


def test_network_interface_chooses_among_a_machines_addresses():
    script = """
from kuntur.worker.network import HostNetwork
for wanted in (["*"], ["ib*", "eth0"], ["fd77::/64"], ["10.78.*"], ["lo"]):
    network = HostNetwork(lambda: wanted, lambda _: ("::ffff:10.77.0.1", "10.77.0.9"))
    address = network.whereabouts("server").address
    print(address, network.interface_of(address))
"""
    with network(1) as (host,):
        second = "link add ib0 type bridge\naddress add 10.78.0.1/24 dev ib0\nlink set ib0 up"
        subprocess.run([*host.prefix, "ip", "-batch", "-"], input=second.encode(), check=True)
        said = subprocess.check_output([*host.prefix, sys.executable, "-c", script], text=True)

    assert said.splitlines() == [
        "10.77.0.1 eth0",
        "10.78.0.1 ib0",
        "fd77::1 eth0",
        "10.78.0.1 ib0",
        "127.0.0.1 lo",
    ]
    with pytest.raises(KunturError, match="NETWORK_INTERFACE is `none0`"):
        HostNetwork(lambda: ["none0"], lambda _: None).whereabouts("server")


def test_port_is_neither_in_use_nor_another_workers(monkeypatch):
    first, second = (HostNetwork(list, lambda _: None) for _ in range(2))
    given, busy, free = (first.take_port() for _ in range(3))
    first.release_port(busy)
    first.release_port(free)
    monkeypatch.setattr(worker_network.random, "sample", lambda *_: [given, busy, free])

    with socket.create_server(("127.0.0.1", busy)):
        assert second.take_port() == free
        with pytest.raises(KunturError, match="is free"):
            second.take_port()
    first.release_port(given)
    assert second.take_port() == given
    second.release_port(given)
    second.release_port(free)
