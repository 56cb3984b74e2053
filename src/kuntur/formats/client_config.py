"""The configuration that points HTCondor's own clients at a pool.

They expand submit descriptions by themselves, so it also has the pool's knobs that shape a job.
"""

import re
from pathlib import Path

from kuntur.classad import ClassAd, Expr
from kuntur.classad.ad import from_tree
from kuntur.classad.nodes import Group
from kuntur.formats.config import Config, knobs
from kuntur.formats.version import CONDOR_VERSION, condor_platform
from kuntur.protocol.bindings import HOST, address_of

_ADDRESS_FILES = ("SCHEDD", "SCHEDD_SUPER", "COLLECTOR", "COLLECTOR_SUPER", "CREDD", "CREDD_SUPER")
_DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin"
_OF_THE_POOL = (knobs.ARCH, knobs.OPSYS, knobs.UID_DOMAIN, knobs.FILESYSTEM_DOMAIN)
_OF_SUBMITS = (
    knobs.APPEND_RANK,
    knobs.APPEND_REQUIREMENTS,
    knobs.CONTAINER_SHARED_FS,
    knobs.DEFAULT_JOB_MAX_RETRIES,
    knobs.DEFAULT_RANK,
    knobs.DEFAULT_UNIVERSE,
    knobs.JOB_DEFAULT_LEASE_DURATION,
    knobs.JOB_DEFAULT_NOTIFICATION,
    knobs.JOB_DEFAULT_REQUESTCPUS,
    knobs.JOB_DEFAULT_REQUESTGPUS,
    knobs.NICE_USER_ACCOUNTING_GROUP_NAME,
    knobs.SUBMIT_ALLOW_GETENV,
    knobs.SUBMIT_ATTRS,
    knobs.SUBMIT_DEFAULT_SHOULD_TRANSFER_FILES,
    knobs.SUBMIT_SKIP_FILECHECKS,
    knobs.WARN_ON_UNUSED_SUBMIT_FILE_MACROS,
)
_DEFAULT_REQUESTS = {
    "Memory": knobs.JOB_DEFAULT_REQUESTMEMORY,
    "Disk": knobs.JOB_DEFAULT_REQUESTDISK,
}


def address_text(config: Config, port: int) -> str:
    return f"{address_of(port)}\n{CONDOR_VERSION}\n{condor_platform(config[knobs.ARCH])}\n"


def config_text(config: Config, port: int, address_file: Path) -> str:
    settings = {"CONDOR_HOST": HOST, "COLLECTOR_HOST": f"{HOST}:{port}?noUDP"}
    settings |= {f"{daemon}_ADDRESS_FILE": str(address_file) for daemon in _ADDRESS_FILES}
    settings |= {"LOCAL_CONFIG_FILE": "", "LOCAL_CONFIG_DIR": ""}
    settings |= {"SEC_CLIENT_AUTHENTICATION_METHODS": "FS"}
    settings |= {"HISTORY": ""}  # or condor_history would read a missing file, and list no job
    settings |= {"CONDOR_IDS": "0.0"}  # or root's commands would seek an account named condor
    listed = (name.removeprefix("+") for name in config[knobs.SUBMIT_ATTRS])
    for name in (*(knob.name for knob in (*_OF_THE_POOL, *_OF_SUBMITS)), *listed):
        if text := config.text(name := name.removeprefix("MY.")):
            settings[name] = text
    # Snakemake's jobs, for one, fail without a PATH.
    settings.setdefault("DefaultPath", f'"{_DEFAULT_PATH}"')
    settings["SUBMIT_ATTRS"] = f"DefaultPath {settings.get('SUBMIT_ATTRS', '')}"
    # The parentheses tell a default from a request, as `note_default_requests` needs.
    for knob in _DEFAULT_REQUESTS.values():
        text = config[knob]
        settings[knob.name] = f"({text})" if text and not text[-1].isalpha() else text
    lines = (f"{name} = {_literally(text)}".rstrip() for name, text in settings.items())
    return "# `kuntur bindings` writes this file anew each time.\n" + "\n".join(lines) + "\n"


def note_default_requests(cluster: ClassAd) -> None:
    """As Kuntur's own submit does, since a personal pool enforces no default request."""
    left = []
    for resource in _DEFAULT_REQUESTS:
        request = cluster.get(name := f"Request{resource}")
        if isinstance(request, Expr) and isinstance(request._tree, Group):
            cluster[name] = from_tree(request._tree.inner)
            left.append(resource)
    if left:
        cluster["DefaultRequests"] = ",".join(left)


def _literally(text: str) -> str:
    """A configuration leaves `$$` alone, and could not spell it with `$(DOLLAR)`."""
    return re.sub(r"(?<!\$)\$(?!\$)", "$(DOLLAR)", text).replace("\n", " ")
