"""Tell a node's program who it is and where the others are, in its environment and its sandbox."""

import ipaddress
import posixpath

from msgspec.structs import replace

from kuntur.classad import ClassAd
from kuntur.machine.claims import Terms
from kuntur.protocol import link
from kuntur.protocol.starter import Launch

NODE_FILE, SECRET_FILE = ".nodes", ".nodes.secret"
# openmpiscript bars loopback by a flag, which reaches the ranks as a variable. Open MPI starts each
# rank through this command, which is the only place left to undo that.
_OVER_LOOPBACK = "env -u OMPI_MCA_btl_tcp_if_exclude OMPI_MCA_btl_tcp_if_include=lo"


def introduce(environment: dict[str, str], job: ClassAd, terms: Terms) -> dict[str, str]:
    """Add what is known before the gang has met. Paths must be, so that containers can map them."""
    node, count = str(terms.attempt.node), str(terms.nodes)
    defaults = {"PET_NNODES": count, "PET_NODE_RANK": node, "NODE_RANK": node}
    if gpus := terms.gpus():
        defaults["PET_NPROC_PER_NODE"] = str(gpus)
    # MPI's ranks would inherit these, and libraries believe them before MPI's own.
    if not posixpath.basename(job.string("Cmd", "")).endswith(("mpirun", "mpiscript")):
        defaults |= {"RANK": node, "WORLD_SIZE": count}
    own = {
        "_CONDOR_PROCNO": node,
        "_CONDOR_NPROCS": count,
        "KUNTUR_NODEFILE": f"{terms.sandbox}/{NODE_FILE}",
        "KUNTUR_SECRET_FILE": f"{terms.sandbox}/{SECRET_FILE}",
    }
    return defaults | environment | own


def complete(launch: Launch, node: int, go: link.Go, interface: str | None) -> Launch:
    """`interface` is the one that has the node's address."""
    main, port = go.members[0].address, str(go.port)
    defaults = {
        "MASTER_ADDR": main,
        "MASTER_PORT": port,
        "PET_MASTER_ADDR": f"[{main}]" if ":" in main else main,
        "PET_MASTER_PORT": port,
    }
    if interface and (launch.container is None or launch.container.network in ("", "host")):
        # Gloo would go by the host's name, which often leads to loopback.
        defaults["GLOO_SOCKET_IFNAME"] = interface
    if "openmpiscript" in posixpath.basename(launch.program.executable) and _is_local(go):
        defaults["OMPI_MCA_orte_fork_agent"] = _OVER_LOOPBACK
    own = {
        "KUNTUR_MAIN_ADDRESS": main,
        "KUNTUR_MAIN_PORT": port,
        "KUNTUR_NODE_ADDRESS": go.members[node].address,
    }
    lines = (f"{n} {m.address} {m.cores} {m.machine}\n" for n, m in enumerate(go.members))
    return replace(
        launch,
        program=replace(launch.program, environment=defaults | launch.program.environment | own),
        files=launch.files | {NODE_FILE: "".join(lines)},
        secrets=launch.secrets | {SECRET_FILE: go.secret},
        needs_all_processes=True,
    )


def _is_local(go: link.Go) -> bool:
    try:
        return all(ipaddress.ip_address(member.address).is_loopback for member in go.members)
    except ValueError:
        return False
