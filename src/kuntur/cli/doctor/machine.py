"""Check what this machine offers jobs, with the code that its worker and its starter use."""

import logging
import logging.handlers
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from kuntur.cli.doctor.checks import Check, fault
from kuntur.client.personal import check_configuration
from kuntur.errors import KunturError
from kuntur.formats.config import Config, knobs, load_config
from kuntur.formats.words import byte_size
from kuntur.host.home import Home

_NO_ROOM_BYTES, _LITTLE_ROOM_BYTES, _FEW_FILES = 2**25, 2**30, 1000
_DELEGATE = "Start the pool with `systemd-run --user --scope -p Delegate=yes kuntur up`."


def checks(home: Home) -> Iterator[Check]:
    try:
        check_configuration(home)
        config = load_config(home.path)
    except KunturError as error:
        yield fault("configuration", error)
        return
    yield Check("configuration", "ok", f"that of {home.path} can be read")
    with tempfile.TemporaryDirectory(prefix="kuntur-doctor-") as folder:
        (scratch := Home(folder)).create()
        yield _cgroups(scratch)
        yield _containers(config, scratch)
    is_used_by_us = home.is_ours() and not (home.is_shared() and os.geteuid() != 0)
    for knob in (knobs.EXECUTE, knobs.SPOOL):
        yield _disk(knob.name, config[knob], must_write=is_used_by_us)


def _cgroups(scratch: Home) -> Check:
    from kuntur.starter.cgroups.setup import NoGroups, pool_groups

    log, said = logging.getLogger(), logging.handlers.BufferingHandler(100)
    log.setLevel(logging.INFO)
    log.addHandler(said)
    with pool_groups(scratch) as groups:
        if not isinstance(groups, NoGroups):
            return Check("cgroups", "ok", f"limits can be enforced by {groups.name}")
    why, remedy = "there is no memory controller", _DELEGATE
    if said.buffer:
        why = said.buffer[0].getMessage()
    elif "KUNTUR_CGROUPS" in os.environ:
        why, remedy = "KUNTUR_CGROUPS turns them off", "Unset it, and start the pool again."
    finding = f"{why}; a pool started from here checks memory only once a second"
    return Check("cgroups", "warning", finding, remedy)


def _containers(config: Config, scratch: Home) -> Check:
    from kuntur.worker.runtimes import find_runtimes

    try:
        runtimes = find_runtimes(config, scratch, configured_at=time.time())
    except KunturError as error:
        return fault("containers", error)
    working = [each.version for each in (runtimes.apptainer, runtimes.engine) if each]
    if runtimes.problem:
        finding = "; ".join([*(f"{each} works" for each in working), runtimes.problem])
        remedy = "If jobs need it, mend it, or name another in SINGULARITY or DOCKER. Then run "
        return Check("containers", "warning", finding, remedy + "`kuntur reconfig`.")
    if not working:
        remedy = "If jobs need one, install Apptainer or Podman, then run `kuntur reconfig`."
        return Check("containers", "warning", "no runtime was found", remedy)
    return Check("containers", "ok", ", ".join(working))


def _disk(knob: str, folder: Path, *, must_write: bool) -> Check:
    there = next(each for each in (folder, *folder.parents) if os.path.exists(each))
    remedy = f"Free some space, or set {knob} to a folder on another disk."
    free, status = shutil.disk_usage(there).free, os.statvfs(there)
    finding = f"{knob}, {folder}, has {byte_size(free)} free"
    if must_write and not (there.is_dir() and os.access(there, os.W_OK)):
        remedy = f"Set KUNTUR_HOME, or {knob}, to a folder that you can write to."
        return Check("disk", "fault", f"{knob}, {folder}, cannot be written to", remedy)
    if status.f_files and status.f_favail < _FEW_FILES:
        return Check("disk", "fault", f"{finding}, but room for {status.f_favail} files", remedy)
    if free < _LITTLE_ROOM_BYTES:
        return Check("disk", "fault" if free < _NO_ROOM_BYTES else "warning", finding, remedy)
    return Check("disk", "ok", finding)
