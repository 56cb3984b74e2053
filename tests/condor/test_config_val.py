"""`condor_config_val` prints what HTCondor's own does for the same files."""

import shlex

import pytest

MAIN = """\
NETWORK_INTERFACE = 127.0.0.1
NO_DNS = True
DEFAULT_DOMAIN_NAME = example.org
Zed = 1
Sum = $(ZED) + 2
Empty =
Lines @=end
a
b
@end
LOCAL_CONFIG_FILE = $(CONFIG_ROOT)/local
"""


@pytest.fixture
def root(folder):
    (folder / "local").write_text("STARTD.Zed = 5\none.Zed = 9\n")
    (folder / "main").write_text(MAIN.replace("$(CONFIG_ROOT)", str(folder)))
    return ["-root-config", str(folder / "main")]


@pytest.mark.parametrize(
    "line",
    [
        "sum absent zed",
        "-v sum empty absent",
        "-raw sum empty",
        "-raw -verbose sum",
        "-mixedcase Absent",
        "-subsystem startd -v zed",
        "-local-name one sum",
        "-macro '$(sum)x' '$Fn(LOCAL_CONFIG_FILE)'",
    ],
)
def test_values_are_printed_alike(no_pool, htcondor, root, line):
    words = ["condor_config_val", *root, *shlex.split(line)]
    ours, theirs = no_pool.run(*words, check=False), htcondor(*words)
    assert (ours.returncode, ours.stdout) == (theirs.returncode, theirs.stdout)
    assert ours.stderr == theirs.stderr


@pytest.mark.parametrize("line", ["-d zed ^lines", "-dump -expanded ^sum$", "-dump -v ^sum$"])
def test_dumps_are_alike_but_for_their_heading(no_pool, htcondor, root, line):
    words = ["condor_config_val", *root, *line.split()]
    assert no_pool.run(*words).stdout.splitlines()[1:] == htcondor(*words).stdout.splitlines()[1:]


def test_a_summary_goes_file_by_file(no_pool, root, folder):
    summary = no_pool.run("condor_config_val", *root, "-summary").stdout
    assert "Sum = $(ZED) + 2\nEmpty = \nLines @=end\n   a\n   b\n@end\n" in summary
    assert f"#\n# from {folder}/local\n#\nSTARTD.Zed = 5\none.Zed = 9\n" in summary


def test_use_shows_templates(no_pool):
    assert "\n  execute\n" in no_pool.run("condor_config_val", "use", "role").stdout
    shown = no_pool.run("condor_config_val", "use", "role:Execute", "role:boss").stdout
    assert shown == "use ROLE:Execute is\n\tDAEMON_LIST += STARTD\nNot defined: use ROLE:BOSS\n"


@pytest.mark.parametrize("flag", ["-set", "-name", "-default", "-writeconfig", "-trace"])
def test_a_flag_that_is_missing_is_refused_by_name(no_pool, flag):
    result = no_pool.run("condor_config_val", flag, "x", check=False)
    assert (result.returncode, f"{flag} is not supported" in result.stderr) == (1, True)
