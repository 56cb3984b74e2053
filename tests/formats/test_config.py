"""Loading, checking and saving the configuration."""

import os
from pathlib import Path

import pytest

from kuntur.errors import ConfigError
from kuntur.formats.config import knobs, load_config
from kuntur.formats.config.detected import Host
from kuntur.formats.config.reference import with_current_table
from kuntur.formats.config.saving import save_settings


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return str(path)


def load(home, text, **options):
    write(home / "config.d/site", text)
    return load_config(home, environ={}, **options)


def test_an_emptied_knob_has_its_default_for_those_that_follow_it_too(tmp_path):
    usual, emptied = load(tmp_path, ""), load(tmp_path, "MAX_DEFAULT_LOG =\nFULL_HOSTNAME =\n")
    emptied.check()
    assert usual.changed(emptied) == []


def test_an_empty_home_has_usable_defaults(tmp_path):
    home = tmp_path / "odd $(name)"
    config = load_config(home, environ={})
    config.check()
    assert config[knobs.SPOOL] == home / "spool"
    assert 1 <= config[knobs.NUM_CPUS] <= len(os.sched_getaffinity(0))
    assert (config.origin("LOG"), config.origin("ABSENT")) == ("built-in default", None)
    assert config.warnings() == []


def test_sources_are_read_in_order(tmp_path):
    main = "X = main\nLOCAL_CONFIG_FILE = local\nLOCAL_CONFIG_DIR = more"
    environ = {"KUNTUR_CONFIG": write(tmp_path / "etc/main", main), "_condor_x": "$(X) env"}
    for name in ["etc/local", "etc/more/dir", "config.d/b", "config.d/a", "config.d/zzz"]:
        write(tmp_path / name, f"X = $(X) {Path(name).name}")
    write(tmp_path / "config.d/a~", "not read")
    save_settings(tmp_path, ["X=$(X) saved"], environ=environ)
    config = load_config(tmp_path, environ=environ)
    assert config.text("X") == "main dir local a b zzz saved env"
    assert config.origin("X") == "environment variable _condor_x"


def test_a_subsystem_prefix_wins_whatever_the_order(tmp_path):
    text = "[section]\nMEMORY = 1\nSTARTD.MEMORY = $(MEMORY) + 1\nmemory = 4 * 1024"
    assert load(tmp_path, text)[knobs.MEMORY] == 4096
    assert load(tmp_path, text, subsystem=("STARTER", "STARTD"))[knobs.MEMORY] == 2


def test_templates_take_arguments(tmp_path):
    config = load(tmp_path, "use role:Submit, Execute\nuse POLICY : HOLD_IF_RUNTIME_EXCEEDS(90)")
    assert config.text("DAEMON_LIST") == "MASTER SCHEDD STARTD"
    assert "JobStart) > 90" in config.text("WANT_HOLD")
    assert config.origin("WANT_HOLD").endswith("site:2 (use POLICY:HOLD_IF_RUNTIME_EXCEEDS)")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("MEMORY = 4 GB", "is not a number"),
        ("MAX_JOBS_SUBMITTED = 99999999999999999999", "is not a number"),
        ("MEMORY = -1", "out of range"),
        ("LOG = logs", "not an absolute path"),
        ("COUNT_HYPERTHREAD_CPUS = maybe", "neither true nor false"),
        ("Colour = dark red\nSTARTD_ATTRS = Colour", "not a ClassAd expression"),
        ("plain words", "cannot understand"),
        ("use ROLE : Boss", "no template ROLE:Boss"),
        ("LOCAL_CONFIG_FILE = absent", "no such file"),
    ],
)
def test_a_fault_is_refused_with_its_line(tmp_path, line, cause):
    with pytest.raises(ConfigError, match=f"site:2: .*{cause}"):
        load(tmp_path, f"# first\n{line}").check()


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("NUM_CPU = 4", "Did you mean NUM_CPUS?"),
        ("STARTD.MEMROY = 4", "Did you mean MEMORY?"),
        ("JOB_TRANSFORM_NAMES = a", "does not apply JOB_TRANSFORM_NAMES"),
        ("use FEATURE : OAuth", "does not apply this template"),
        ("SLOT_TYPE_1_BACKFILL = true", "does not apply SLOT_TYPE_1_BACKFILL"),
        ("SLOT1_Colour = 1", "does not apply SLOT1_Colour"),
        ("\n".join(f"SLOT1_{n}_USER = u" for n in range(64)), "SLOT1_2_USER and 61 more: a dyn"),
        ("SLOT_TYPE_2 = 50%", "NUM_SLOTS_TYPE_2 is not set"),
        ("NUM_SLOT_TYPE_2 = 1", "Did you mean NUM_SLOTS_TYPE_2?"),
        ("NUM_SLOTS = 4\nNUM_SLOTS_TYPE_1 = 1", "NUM_SLOTS has no effect"),
        ("use FEATURE : GPUs(-repeat 2)", "does not apply -repeat"),
        ("SUSPEND = KeyboardIdle < 60", "since WANT_SUSPEND is never true"),
        ("WANT_HOLD = true\nPREEMPT = False", "since PREEMPT is never true"),
        ("A : 1", "obsolete"),
    ],
)
def test_a_setting_that_would_mislead_gets_a_warning(tmp_path, text, warning):
    [message] = load(tmp_path, text).warnings()
    assert "site:1" in message
    assert warning in message


def test_harmless_settings_pass_in_silence(tmp_path):
    text = "NEGOTIATOR_INTERVAL = 1\nuse POLICY : Desktop\nuse FEATURE : PartitionableSlot\n"
    text += "SLOT_TYPE_1_START = false\nSLOT1_OPSYS2 = 2\nMACHINE_RESOURCE_Cogs = 2\n"
    text += "NUM_CPU = 4\nNUM_CPUS = $(NUM_CPU)\nOPSYS2 = 1\nSTARTD_ATTRS = OPSYS2"
    assert load(tmp_path, text).warnings() == []


def test_changes_are_of_value_and_not_of_spelling(tmp_path):
    before = load(tmp_path, "MEMORY = 2048\nNUM_CPUS = 1")
    assert before.changed(load(tmp_path, "memory = 2 * 1024\nNUM_CPUS = 3")) == [knobs.NUM_CPUS]


@pytest.mark.parametrize("value", ["a\\", "a\n@end\n# b\n\nMEMORY = 0\\\nc", "café = #1"])
def test_a_saved_value_comes_back_and_is_replaced_whole(tmp_path, value):
    save_settings(tmp_path, [f"X={value}", "NUM_CPUS=3"], environ={})
    config = load_config(tmp_path, environ={})
    assert (config.text("X"), config[knobs.NUM_CPUS]) == (value, 3)
    save_settings(tmp_path, ["x=plain"], environ={})
    [saved] = (tmp_path / "config.d").iterdir()
    assert saved.read_text().splitlines()[1:] == ["NUM_CPUS = 3", "x = plain"]


def test_an_addition_is_saved_once(tmp_path):
    for setting in ["X=a", "X=$(X) b", "X=$(X) c", "X=$(X) b", "X=$(X) c"]:
        save_settings(tmp_path, [setting], environ={})
    assert load_config(tmp_path, environ={}).text("X") == "a b c"


@pytest.mark.parametrize("bad", ["MEMORY=lots", "STARTD.MEMORY=0", "MEMORY", "A B=1"])
def test_one_bad_setting_saves_nothing(tmp_path, bad):
    with pytest.raises(ConfigError):
        save_settings(tmp_path, ["NUM_CPUS=3", bad], environ={"_CONDOR_MEMORY": "5"})
    assert list(tmp_path.glob("config.d/*")) == []


def test_detection_respects_the_limits_of_enclosing_cgroups(tmp_path):
    write(tmp_path / "proc/self/cgroup", "0::/outer/inner\n")
    write(tmp_path / "sys/fs/cgroup/outer/inner/memory.max", "max\n")
    write(tmp_path / "sys/fs/cgroup/outer/memory.max", f"{64 << 20}\n")
    write(tmp_path / "sys/fs/cgroup/outer/cpu.max", "50000 100000\n")
    write(tmp_path / "etc/os-release", 'ID=ubuntu\nVERSION_ID="22.04"\n')
    host = Host(tmp_path)
    assert (host.memory(), host.threads(), host.cores()) == (64, 1, 1)
    assert (host.distribution(), host.version()) == ("Ubuntu", 2204)


def test_the_table_of_knobs_is_current():
    page = (Path(__file__).parents[2] / "docs/configuration.md").read_text("utf-8")
    remedy = "Run: python -m kuntur.formats.config.reference docs/configuration.md"
    assert page == with_current_table(page), remedy
