"""The shim's machine code does what its listing says, on each architecture."""

import os
import shutil
import socket
import subprocess

import pytest

from kuntur.starter.containers import shim
from kuntur.starter.containers.remote import Remote


@pytest.mark.parametrize("machine", shim.ARCHITECTURES)
def test_the_shim_makes_the_calls_that_it_is_asked_for(machine, folder):
    emulator = [] if machine == os.uname().machine else [f"qemu-{machine}"]
    if emulator and not shutil.which(emulator[0]):
        pytest.skip(f"{emulator[0]} is not installed")
    architecture = shim.ARCHITECTURES[machine]
    (folder / "shim").write_bytes(architecture.executable("socket"))
    (folder / "shim").chmod(0o755)
    (folder / "text").write_text("read from inside")

    with socket.socket(socket.AF_UNIX) as listener, open("lent", "wb") as lent:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        listener.bind("socket")
        listener.listen()
        process = subprocess.Popen([*emulator, "./shim"])
        with listener.accept()[0] as connection:
            remote = Remote(connection, architecture)
            assert remote.shim_pid == process.pid
            assert remote.read_file("text", 100) == b"read from inside"
            assert (remote.allows("text", os.R_OK), remote.allows("text", os.X_OK)) == (True, False)
            (number,) = remote.lend([lent.fileno()])
            remote.call("write", remote.call("dup3", number, 50, 0), remote.put(b"written"), 7)

    assert process.wait() == shim.EXIT_CODE
    assert (folder / "lent").read_text() == "written"
