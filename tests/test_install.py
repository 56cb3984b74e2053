"""Kuntur installs outside the checkout, and then runs a submit file from any folder.

These tests fetch Kuntur's dependencies with pip, and skip where it can reach no index.
"""

import os
import pwd
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
SYSTEM_PYTHON = "/usr/bin/python3"
# Compiling every dependency would take longer than all the rest.
INSTALL = ("install", "--quiet", "--no-compile", "--constraint")

pytestmark = pytest.mark.timeout(600)


def run(*command, **options):
    result = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, **options
    )
    assert result.returncode == 0, (command, result.stdout, result.stderr)
    return result.stdout


def works(*command):
    return (
        bool(shutil.which(command[0]))
        and not subprocess.run(command, capture_output=True).returncode
    )


@pytest.fixture(scope="module")
def source():
    """A copy of what a release is built from, in a place that every user can read."""
    with tempfile.TemporaryDirectory(prefix="kuntur-", dir="/tmp") as name:
        probe = ("download", "--no-deps", "--retries=1", "--timeout=20", "--dest", name, "click")
        if not works(sys.executable, "-m", "pip", *probe):
            pytest.skip("pip can reach no package index")
        os.chmod(name, 0o755)
        copy = Path(name, "source")
        shutil.copytree(
            CHECKOUT / "src", copy / "src", ignore=shutil.ignore_patterns("__pycache__")
        )
        for file in ("pyproject.toml", "constraints.txt", "README.md", "LICENSE", ".gitignore"):
            shutil.copy(CHECKOUT / file, copy)
        run("chmod", "-R", "a+rX", copy)
        yield copy


@pytest.fixture(scope="module")
def wheel(source):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", source.parent, source)
    (built,) = source.parent.glob("kuntur-*.whl")
    built.chmod(0o644)
    with zipfile.ZipFile(built) as archive:
        assert "kuntur/server/page/files/main.js" in archive.namelist()
    return built


def install(requirement, source, home):
    """Into a new environment, with this one's pip, which spares installing another."""
    venv = home / "my venv"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = (sys.executable, "-m", "pip", "--python", venv / "bin/python")
    run(*pip, *INSTALL, source / "constraints.txt", requirement)
    return venv / "bin/kuntur"


def run_a_job(kuntur, home, **identity):
    """With nothing set but HOME, as for a new user. Returns who the job ran as."""
    options = {"env": {"HOME": str(home), "PATH": os.defpath}, **identity}
    folder = home / "my work"
    run("mkdir", folder, **options)
    text = "executable = /usr/bin/id\narguments = -u\noutput = out\nrequest_disk = 1MB\nqueue\n"
    (folder / "job.sub").write_text(text)
    (folder / "my.dag").write_text("JOB A job.sub\n")
    for name in ("job.sub", "my.dag"):
        (folder / name).chmod(0o644)
    try:
        assert "1 job succeeded" in run(kuntur, "run", "job.sub", cwd=folder, **options)
        assert "my.dag succeeded" in run(kuntur, "run", "my.dag", cwd=folder, **options)
    finally:
        stopped = run(kuntur, "down", cwd=folder, **options)
    assert f"Stopped the pool in {home}/.local/state/kuntur/" in stopped
    return int((folder / "out").read_text())


@pytest.mark.long
def test_git_url_installs_and_runs_a_job(source, tmp_path):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    repository = shutil.copytree(source, tmp_path / "repository")
    environ = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    git = ("git", "-C", repository, "-c", "user.name=Test", "-c", "user.email=test@example.org")
    for words in (["init"], ["add", "."], ["commit", "-m", "Copy the checkout"]):
        run(*git, *words, env=environ)
    kuntur = install(f"git+{repository.as_uri()}", source, tmp_path)
    assert run_a_job(kuntur, tmp_path) == os.geteuid()


def test_ordinary_user_installs_the_wheel_on_the_system_python(source, wheel):
    if os.geteuid() != 0:
        pytest.skip("only root can become another user")
    if not works(SYSTEM_PYTHON, "-c", "import ensurepip, sys; assert sys.version_info >= (3, 11)"):
        pytest.skip(f"{SYSTEM_PYTHON} is not Python 3.11 or later with venv")
    nobody = pwd.getpwnam("nobody")
    identity = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
    home = source.parent / "nobody"
    home.mkdir()
    os.chown(home, nobody.pw_uid, nobody.pw_gid)
    options = {"env": os.environ | {"HOME": str(home)}, "cwd": home, **identity}
    run(SYSTEM_PYTHON, "-m", "venv", "venv", **options)
    run(home / "venv/bin/pip", *INSTALL, source / "constraints.txt", wheel, **options)
    assert run_a_job(home / "venv/bin/kuntur", home, **identity) == nobody.pw_uid
