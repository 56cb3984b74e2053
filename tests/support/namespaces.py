"""Hosts on a network of their own: namespaces on one bridge, which touch no real interface."""

import contextlib
import os
import shutil
import subprocess

import pytest


def _run(*command, **options):
    subprocess.run(command, check=True, capture_output=True, text=True, **options)


class Host:
    def __init__(self, namespace, number):
        self.namespace = namespace
        self.ipv4, self.ipv6 = f"10.77.0.{number}", f"fd77::{number}"
        self.prefix = ["nsenter", f"--net=/run/netns/{namespace}"]

    def hiding(self, *folders):
        """A prefix under which those folders are empty, as on a machine that shares none."""
        script = 'while [ "$1" != -- ]; do mount -t tmpfs none "$1"; shift; done; shift; exec "$@"'
        return [*self.prefix, "unshare", "--mount", "sh", "-ec", script, "sh", *folders, "--"]

    def drop_everything(self):
        """A partition in which no packet is answered, not even by a refusal."""
        chains = "".join(
            f"chain {hook} {{ type filter hook {hook} priority 0; policy drop; }}\n"
            for hook in ("input", "output")
        )
        _run(*self.prefix, "nft", "-f", "-", input=f"table inet partition {{\n{chains}}}\n")

    def heal(self):
        _run(*self.prefix, "nft", "delete", "table", "inet", "partition")

    def listening_ports(self):
        listing = subprocess.check_output([*self.prefix, "ss", "-Hltun"], text=True)
        return [line.split()[4].rpartition(":")[2] for line in listing.splitlines()]


@contextlib.contextmanager
def network(count):
    """The first of the hosts has the bridge."""
    if os.geteuid() != 0 or not all(map(shutil.which, ("ip", "nft", "nsenter"))):
        pytest.skip("a network of namespaces needs root, iproute2 and nftables")
    hosts = [Host(f"kuntur-{os.getpid()}-{number}", number) for number in range(1, count + 1)]
    with contextlib.ExitStack() as made:
        for host in hosts:
            try:
                _run("ip", "netns", "add", host.namespace)
            except subprocess.CalledProcessError as error:
                pytest.skip(f"cannot make a network namespace: {error.stderr}")
            made.callback(_run, "ip", "netns", "delete", host.namespace)
        _configure(hosts[0], "link add eth0 type bridge")
        for number, host in enumerate(hosts[1:]):
            _configure(
                hosts[0],
                f"link add port{number} type veth peer name eth0 netns {host.namespace}",
                f"link set port{number} master eth0 up",
            )
        for host in hosts:
            _configure(
                host,
                "link set lo up",
                f"address add {host.ipv4}/24 dev eth0",
                f"address add {host.ipv6}/64 dev eth0 nodad",
                "link set eth0 up",
            )
        yield hosts


def _configure(host, *lines):
    _run(*host.prefix, "ip", "-batch", "-", input="\n".join(lines))
