"""Real file systems that fill up or hang."""

import contextlib
import errno
import os
import subprocess

import pytest


@contextlib.contextmanager
def _mounted(place, *arguments, **options):
    place.mkdir()
    command = ["mount", "--no-canonicalize", "--internal-only", *arguments, "kuntur-test", place]
    if os.geteuid() != 0 or subprocess.run(command, capture_output=True, **options).returncode:
        pytest.skip("mounting needs root, outside a container")
    try:
        yield place
    finally:
        subprocess.run(["umount", "--no-canonicalize", "--lazy", place], check=True)


def small_disk(place, kib=64):
    """A folder that everyone can write to."""
    return _mounted(place, "-t", "tmpfs", "-o", f"size={kib}k,mode=1777")


def fill(disk):
    """Returns the file whose deletion makes room again."""
    with contextlib.suppress(OSError), (disk / "ballast").open("ab", buffering=0) as ballast:
        while True:
            ballast.write(bytes(4096))
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        (disk / "ballast").open("ab", buffering=0).write(bytes(4096))
    return disk / "ballast"


@contextlib.contextmanager
def hung_mount(place):
    """A FUSE file system that nobody serves. Whatever waits on it fails when the block ends."""
    try:
        device = open("/dev/fuse", "r+b", buffering=0)  # noqa: SIM115
    except OSError:
        pytest.skip("a mount that hangs needs /dev/fuse")
    settings = f"fd={device.fileno()},rootmode=40777,user_id=0,group_id=0,allow_other"
    with device, _mounted(place, "-t", "fuse", "-o", settings, pass_fds=[device.fileno()]):
        try:
            yield place
        finally:
            device.close()
