import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from kuntur.cli.condor import COMMANDS


def usage(shim, **environ):
    result = subprocess.run([shim, "-help"], env=environ, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_runs_with_no_environment_and_loads_nothing_heavy(no_pool, name):
    shim = no_pool.shims / name
    assert usage(shim).startswith(f"Usage: {name} ")

    code = f"from kuntur.cli.condor.launch import launch; launch({name!r})"
    imports = no_pool.run(sys.executable, "-X", "importtime", "-c", code, "-help").stderr
    loaded = {line.split("|")[-1].strip() for line in imports.splitlines()}
    assert "kuntur.cli.condor.launch" in loaded
    assert not loaded & {"click", "rich", "aiohttp", "sqlalchemy"}


def test_listing_loads_nothing_that_it_does_not_use(pool):
    code = "from kuntur.cli.condor.launch import launch; launch('condor_q')"
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    loaded = set(pool.run(sys.executable, "-c", f"{report}; {code}").stderr.split())

    assert {"kuntur.client.exchange", "kuntur.formats.config"} <= loaded
    assert not loaded & {"http.client", "ssl", "kuntur.formats.config.verdicts"}
    assert not loaded & {"inspect", "dataclasses", "typing_extensions"}


def test_modules_lying_about_are_not_imported(no_pool, folder):
    no_pool.run("kuntur", "shims", "new/b in")
    for place in (folder, folder / "new/b in"):
        for module in ("kuntur", "json", "signal"):
            (place / f"{module}.py").write_text("raise SystemExit('the wrong module')")

    assert "Examples:" in usage("new/b in/condor_q", PYTHONPATH=".", PYTHONHOME="/absent")


@pytest.mark.parametrize("name", ["it's a $venv é", "long" * 60], ids=["odd", "long"])
def test_python_may_have_a_path_that_no_shebang_can_hold(folder, name):
    venv.create(folder / name, symlinks=True)
    (site,) = (folder / name).glob("lib/python*/site-packages")
    ours = sysconfig.get_path("purelib")
    (site / "ours.pth").write_text(f"import site; site.addsitedir({ours!r})\n")
    python = folder / name / "bin/python"
    code = "from kuntur.cli.main import main; main()"
    subprocess.run([python, "-c", code, "shims", "bin"], check=True, capture_output=True)
    Path("kuntur.py").write_text("raise SystemExit('the wrong module')")

    assert "Usage: condor_rm" in usage("bin/condor_rm")
    python.unlink()
    assert subprocess.run(["bin/condor_rm", "-help"], capture_output=True).returncode != 0


def test_its_own_shims_are_rewritten(no_pool, folder):
    no_pool.run("kuntur", "shims", "bin")
    shim = folder / "bin/condor_q"
    fresh = shim.read_text()
    shim.write_text("#!/gone/python\n" + fresh.partition("\n")[2])

    no_pool.run("kuntur", "shims", "bin")

    assert shim.read_text() == fresh
    assert sorted(os.listdir("bin")) == sorted(COMMANDS)


@pytest.mark.parametrize(
    "make",
    [lambda path: path.write_bytes(b"\x7fELF"), lambda path: path.symlink_to("absent"), Path.mkdir],
    ids=["program", "dangling link", "folder"],
)
def test_nothing_is_written_beside_someone_elses_command(no_pool, folder, make):
    make(folder / "condor_wait")

    result = no_pool.run("kuntur", "shims", ".", check=False)

    assert result.returncode == 1
    assert "condor_wait" in result.stderr
    assert os.listdir() == ["condor_wait"]


def test_a_file_in_place_of_the_folder_is_refused(no_pool, folder):
    Path("bin").touch()

    result = no_pool.run("kuntur", "shims", "bin", check=False)

    assert result.returncode == 1
    assert "cannot write the commands" in result.stderr
