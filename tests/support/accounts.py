"""Real Unix accounts, and a Kuntur that they can run wherever the checkout and its Python lie."""

import fcntl
import os
import pwd
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

import kuntur

SYSTEM_PYTHON = "/usr/bin/python3"
NOBODY = {"user": 65534, "group": 65534, "extra_groups": [], "cwd": "/"}
_LAUNCHER = "#!{python}\nimport sys\nfrom kuntur.cli.main import main\nsys.exit(main())\n"


@dataclass(frozen=True)
class User:
    name: str
    uid: int
    gid: int
    home: Path  # private to the user
    bin: Path  # has a `kuntur` and a `python` that the user can run

    def popen_options(self):
        return {"user": self.uid, "group": self.gid, "extra_groups": []}

    def new_folder(self):
        """An empty folder in the user's home."""
        folder = Path(tempfile.mkdtemp(dir=self.home))
        os.chown(folder, self.uid, self.gid)
        return folder

    def write(self, path, text, mode=0o644):
        path.write_text(text)
        os.chown(path, self.uid, self.gid)
        path.chmod(mode)
        return path


def _anyone_can_run(*command):
    try:
        return subprocess.run(command, capture_output=True, **NOBODY).returncode == 0
    except OSError:
        return False


def _link(source, target):
    is_linkable = os.stat(source).st_dev == os.stat(os.path.dirname(target)).st_dev
    (os.link if is_linkable and os.stat(source).st_mode & 0o004 else shutil.copy2)(source, target)


def _open_installation(folder):
    same_version = f"import sys; sys.exit(sys.version_info[:2] != {sys.version_info[:2]})"
    pythons = (os.path.realpath(sys.executable), SYSTEM_PYTHON)
    python = next((each for each in pythons if _anyone_can_run(each, "-c", same_version)), None)
    if python is None:
        pytest.skip("no Python of this version is one that every account can read")
    subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
    places = []
    for place in (Path(kuntur.__file__).parents[1], Path(sysconfig.get_path("purelib"))):
        if not _anyone_can_run("ls", place):
            place = shutil.copytree(place, folder / f"copy{len(places)}", copy_function=_link)
            subprocess.run(["chmod", "-R", "a+rX", place], check=True)
        places.append(f"{place}\n")
    (packages,) = folder.glob("lib/python*/site-packages")
    (packages / "checkout.pth").write_text("".join(places))
    (folder / "bin/kuntur").write_text(_LAUNCHER.format(python=folder / "bin/python"))
    (folder / "bin/kuntur").chmod(0o755)
    return folder / "bin"


def _change_accounts(*command):
    """These tools fail at once if another of them is running."""
    with open("/run/lock/kuntur-test-accounts", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run(command, check=True, capture_output=True)


@pytest.fixture(scope="session")
def open_folder():
    """A folder that every account can look into, which pytest's own are not."""
    with tempfile.TemporaryDirectory(prefix="kuntur-", dir="/tmp") as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.fixture(scope="session")
def two_users(open_folder):
    if os.geteuid() != 0 or not shutil.which("useradd"):
        pytest.skip("making accounts needs root and useradd")
    programs, users = _open_installation(open_folder / "venv"), []
    try:
        for letter in "ab":
            name, home = f"kuntur{os.getpid()}{letter}", open_folder / f"home-{letter}"
            _change_accounts("useradd", "--no-log-init", "--user-group", "-M", "-d", home, name)
            entry = pwd.getpwnam(name)
            users.append(User(name, entry.pw_uid, entry.pw_gid, home, programs))
            home.mkdir(0o700)
            os.chown(home, entry.pw_uid, entry.pw_gid)
        yield users
    finally:
        for user in users:
            _change_accounts("userdel", "--force", user.name)
