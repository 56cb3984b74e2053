"""Find the MPI that a program needs, and tell its mpirun how to reach a job's nodes."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from typing import NamedTuple

from . import FOLDER_VARIABLE
from .command_line import CommandLine, LaunchError
from .node import ipv4_beside

OPEN_MPI, MPICH = "openmpi", "mpich"
_TITLES = {OPEN_MPI: "Open MPI", MPICH: "MPICH"}
_LIBRARY = re.compile(
    r"^\s*(lib(?:mpi|mpich|open-pal)\.so\S*) => (/.*?) \(|^\s*(libmpi\S*) => not", re.M
)
_HOST_PREFIX = "kuntur-node-"


class Mpi(NamedTuple):
    flavour: str
    mpirun: str
    has_prte: bool
    """Whether it is Open MPI 5 or later, which has another run-time system."""


class Cast(NamedTuple):
    """What node 0 knows of the nodes, once all have arrived."""

    slots: list[int]
    address: str
    interface: str | None
    is_crowded: bool
    """Whether some machine has more ranks than processors."""
    has_mixed_accounts: bool
    """Whether nodes on one machine run as different users, who cannot share memory."""


def find(wanted: str | None, program: str) -> Mpi:
    if wanted and wanted.lower() not in _TITLES:
        path = shutil.which(wanted)
        found = _identify(path) if path else None
        if found is None:
            raise LaunchError(
                f"`--mpi {wanted}` is not the mpirun of Open MPI or MPICH. "
                "Write `openmpi`, `mpich`, or the path of such a program.",
                2,
            )
        return found
    linked, prefix = _linked_with(program)
    flavour = wanted.lower() if wanted else linked
    for path in dict.fromkeys(_candidates(flavour, prefix)):
        found = _identify(path)
        if found and flavour in (None, found.flavour):
            return found
    title = _TITLES[flavour] if flavour else "Open MPI or MPICH"
    why = f", which {program} was linked with" if linked and not wanted else ""
    raise LaunchError(
        f"found no mpirun of {title}{why}. Install it on every machine or in the image, put it "
        "on the job's PATH, or name it with `--mpi PATH`.",
        127,
    )


def _output(*command: str) -> str:
    try:
        ran = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except OSError:
        return ""
    return os.fsdecode(ran.stdout)


def _linked_with(program: str) -> tuple[str | None, str]:
    """The flavour, and the folder above its library's."""
    ldd = shutil.which("ldd") or "/usr/bin/ldd"
    for name, path, missing in _LIBRARY.findall(_output(ldd, program)):
        is_mpich = (name or missing).startswith(("libmpich", "libmpi.so.12"))
        return MPICH if is_mpich else OPEN_MPI, os.path.dirname(os.path.dirname(path))
    return None, ""


def _candidates(flavour: str | None, prefix: str) -> Iterator[str]:
    flavours = [flavour] if flavour else list(_TITLES)
    names = ["mpirun", "mpiexec", *(f"mpiexec.{each}" for each in flavours)]
    folders = [
        *([f"{prefix}/bin"] if prefix not in ("", "/", "/usr") else []),
        *os.get_exec_path(),
        "/usr/local/bin",
        "/usr/bin",
        *(f"/usr/lib64/{each}/bin" for each in flavours),
    ]
    for folder in folders:
        yield from filter(None, (shutil.which(name, path=folder) for name in names))


def _identify(mpirun: str) -> Mpi | None:
    version, path = _output(mpirun, "--version"), os.path.abspath(mpirun)
    if "HYDRA" in version:
        return Mpi(MPICH, path, has_prte=False)
    found = re.search(r"\(Open ?(?:MPI|RTE)\) ([0-9]+)", version)
    return Mpi(OPEN_MPI, path, has_prte=int(found[1]) >= 5) if found else None


def _host_line(mpi: Mpi, number: int, slots: int) -> str:
    """A node's name must not be a real host's, or MPI would start its ranks without us."""
    if mpi.flavour == MPICH:
        return f"{number}:{slots}\n"  # Hydra would look a name up in the DNS
    if mpi.has_prte and number == 0:
        return f"localhost slots={slots}\n"  # mpirun is this host's one daemon
    return f"{_HOST_PREFIX}{number} slots={slots}\n"


def node_of(host: str) -> int | None:
    found = re.fullmatch(f"(?:{_HOST_PREFIX})?([0-9]{{1,9}})", host)
    return int(found[1]) if found else None


def command(
    mpi: Mpi, line: CommandLine, cast: Cast, folder: str
) -> tuple[list[str], dict[str, str]]:
    """The words and the environment of mpirun."""
    hosts = f"{folder}/hosts"
    with open(hosts, "w") as file:
        file.writelines(_host_line(mpi, *each) for each in enumerate(cast.slots))
    # What a surrounding batch system left in the environment would send MPI to its hosts.
    foreign = ("SLURM_", "PBS_", "LSB_", "PE_HOSTFILE", "SGE_ROOT", "LOADL_", "COBALT_")
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(foreign)
    }
    if mpi.flavour == OPEN_MPI:
        words = [mpi.mpirun, "--hostfile", hosts]
        environment = {
            **_open_mpi_defaults(mpi, line, cast),
            **environment,
            **_open_mpi_needs(folder),
        }
    else:
        words = [mpi.mpirun, "-f", hosts, "-launcher", "rsh", "-launcher-exec", f"{folder}/shell"]
        if not {"-iface", "-localhost"} & set(line.options) and "HYDRA_IFACE" not in environment:
            words += ["-localhost", _for_hydra(cast.address)]
        # Each node has its own environment, which node 0's must not replace.
        environment["HYDRA_ENV"] = "none"
    for index, program in enumerate(line.programs):
        stand_in = ["/bin/sh", "-c", f'exec "${FOLDER_VARIABLE}/rank" {index}']
        words += [*([":"] if index else []), *program.options, "-wdir", "/", *stand_in]
    os.mkdir(f"{folder}/mpirun")
    return words, {**environment, "TMPDIR": f"{folder}/mpirun", FOLDER_VARIABLE: folder}


def _for_hydra(address: str) -> str:
    usable = ipv4_beside(address)
    if usable is None:
        raise LaunchError(
            f"MPICH's mpiexec needs IPv4, and node 0 has only {address} on that network. "
            "Set NETWORK_INTERFACE on the workers to one with IPv4, or use Open MPI."
        )
    return usable


def _open_mpi_needs(folder: str) -> dict[str, str]:
    """Version 4 reads the names under OMPI, and version 5 those under PRTE."""
    return {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_plm": "rsh",
        "OMPI_MCA_plm_rsh_agent": f"{folder}/shell",
        "OMPI_MCA_plm_rsh_no_tree_spawn": "1",
        "OMPI_MCA_plm_rsh_num_concurrent": "100000",
        "OMPI_MCA_orte_leave_session_attached": "1",
        "OMPI_MCA_opal_if_do_not_resolve": "1",
        "OMPI_MCA_routed": "direct",
        "PRTE_MCA_plm_ssh_agent": f"{folder}/shell",
        "PRTE_MCA_plm_ssh_no_tree_spawn": "1",
        "PRTE_MCA_plm_ssh_num_concurrent": "100000",
        "PRTE_MCA_prte_leave_session_attached": "1",
        "PRTE_MCA_prte_do_not_resolve": "1",
    }


def _open_mpi_defaults(mpi: Mpi, line: CommandLine, cast: Cast) -> dict[str, str]:
    # Each node sees its whole machine, so all would bind their ranks to its first cores.
    defaults = {
        "OMPI_MCA_hwloc_base_binding_policy": "none",
        "PRTE_MCA_hwloc_default_binding_policy": "none",
    }
    if cast.is_crowded:
        defaults["OMPI_MCA_mpi_yield_when_idle"] = "1"
    if cast.interface and not _is_chosen("(oob_tcp|prte)_if_(in|ex)clude", line):
        if not mpi.has_prte:
            defaults["OMPI_MCA_oob_tcp_if_include"] = cast.interface
        elif cast.interface != "lo":  # which its daemons refuse
            defaults["PRTE_MCA_prte_if_include"] = cast.interface
    return defaults


def _is_chosen(pattern: str, line: CommandLine) -> bool:
    return any(re.search(pattern, word) for word in (*line.options, *os.environ))


def for_node(command: str, first: str | None, own: str | None) -> str:
    """Open MPI tells every daemon to use node 0's interface, which may have another name here."""
    if first is None or first == own:
        return command
    setting = (
        rf'(--?(?:prte)?mca "?(?:oob_tcp|prte)_if_include"? "?){re.escape(first)}(?![^" ])("?)'
    )
    return re.sub(setting, lambda found: f"{found[1]}{own}{found[2]}" if own else "", command)


def rank_defaults(
    line: CommandLine, interface: str | None, folder: str, mixed_accounts: bool
) -> dict[str, str]:
    """For the ranks of one node, unless the user has set them."""
    defaults = {
        # Their names hold the host's name and a rank's number in its node, which nodes may share.
        "OMPI_MCA_btl_vader_backing_directory": folder,
        "OMPI_MCA_btl_sm_backing_directory": folder,
        "OMPI_MCA_osc_sm_backing_directory": folder,
        "OMPI_MCA_osc_rdma_backing_directory": folder,
    }
    if mixed_accounts:
        defaults["UCX_TLS"] = "^sm"
    if interface is None:
        return defaults
    defaults["FI_TCP_IFACE"] = defaults["FI_SOCKETS_IFACE"] = interface
    if not _is_chosen("btl_tcp_if_(in|ex)clude", line):
        defaults["OMPI_MCA_btl_tcp_if_include"] = interface
    has_fabric = os.path.isdir("/sys/class/infiniband") and os.listdir("/sys/class/infiniband")
    if not has_fabric and os.path.exists(f"/sys/class/net/{interface}"):
        defaults["UCX_NET_DEVICES"] = interface
    return defaults
