"""`kuntur config` and `kuntur config check`, neither of which needs a pool."""

import json
import os
import re
from pathlib import Path

import pytest
from support.pools import program

from kuntur.formats.config import foreign, load_config

SITE = """\
use ROLE : Execute
NUM_CPUS = 8
Room = "Café 1"
STARTD_ATTRS = Room
Idle = 15 * $(MINUTE)
START = KeyboardIdle > $(Idle)
NEGOTIATOR_INTERVAL = 20
USER_JOB_WRAPPER = /usr/local/bin/wrap
NUM_CPU = 3
"""


def write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return path


@pytest.fixture
def config(own_pool):
    for name in ("_CONDOR_DOCKER", "_CONDOR_SINGULARITY"):
        del own_pool.environ[name]

    def run(*words, **options):
        return own_pool.run("kuntur", "config", *words, check=False, **options)

    yield run
    assert not own_pool.home.run.exists()


@pytest.fixture
def check(config):
    def run(text, *words):
        result = config("check", "--json", write("site.conf", text), *words)
        report = json.loads(result.stdout)
        statuses = {each["name"]: each["status"] for each in report["settings"]}
        return report | {"statuses": statuses, "exit": result.returncode}

    return run


@pytest.mark.usefixtures("only_sqlite")
def test_each_setting_is_shown_with_its_source(own_pool, config):
    site = write(own_pool.home.path / "config.d/site", "Big = 4\nMEMORY = $(Big) * 1024")
    own_pool.environ["_CONDOR_NUM_CPUS"] = "3"

    def rows(*words):
        return [re.split("  +", line) for line in config(*words).stdout.splitlines()[1:]]

    assert rows("--changed") == [
        ["Big", f"{site}:1", "4"],
        ["MEMORY", f"{site}:2", "4 * 1024"],
        ["NUM_CPUS", "environment variable _CONDOR_NUM_CPUS", "3"],
    ]
    assert ["START", "default", "true"] in rows()
    assert rows("--raw", "memory") == [["MEMORY", f"{site}:2", "$(Big) * 1024"]]
    assert [row[0] for row in rows("want_hold_*")] == ["WANT_HOLD_REASON", "WANT_HOLD_SUBCODE"]
    assert "  Default: $(DETECTED_MEMORY)\n" in config("-v", "MEMORY").stdout
    assert config("--files").stdout == f"{site}\n"


def test_a_prefix_counts_for_its_own_reader(own_pool, config):
    write(own_pool.home.path / "config.d/site", "N = 1\nSTARTD.N = 5\nNUM_CPUS = $(N)")

    def value(reader):
        [setting] = json.loads(config("--as", reader, "--json", "NUM_CPUS").stdout)
        return setting["value"]

    assert (value("server"), value("worker")) == ("1", "5")


@pytest.mark.parametrize(
    ("word", "remedy"),
    [
        ("NUM_CPSU", "Did you mean NUM_CPUS?"),
        ("NUM_CPUS=4", "kuntur reconfig KNOB=VALUE"),
        ("negotiator_interval", "Kuntur does not need it"),
        ("zz*", "no setting matches zz*"),
        (".", "kuntur config check FILE"),
    ],
)
def test_a_name_that_is_not_set_gets_a_remedy(config, word, remedy):
    result = config(word)
    assert (result.returncode, result.stdout) == (1, "")
    assert remedy in result.stderr


def test_an_unusable_value_is_listed_and_reported(own_pool, config):
    write(own_pool.home.path / "config.d/site", "MEMORY = 4 GB")
    result = config("--changed")
    assert (result.returncode, "4 GB" in result.stdout) == (1, True)
    assert "site:1: MEMORY = 4 GB is not a number" in result.stderr


@pytest.mark.usefixtures("only_sqlite")
def test_check_sorts_a_sites_settings(own_pool, check, config):
    write(own_pool.home.path / "config.d/own", "MEMORY = 5")
    own_pool.environ["_CONDOR_DISK"] = "5"
    assert check(SITE)["statuses"] == {
        "use ROLE:Execute": "not needed",
        "NUM_CPUS": "applies",
        "Room": "applies",
        "STARTD_ATTRS": "applies",
        "Idle": "macro",
        "START": "applies",
        "NEGOTIATOR_INTERVAL": "not needed",
        "USER_JOB_WRAPPER": "unsupported",
        "NUM_CPU": "unknown",
    }
    text = config("check", "site.conf").stdout
    assert re.search(r"Unsupported \(1\)\n  There are no hooks.*\n    site.conf:8: USER_JOB", text)
    assert "Did you mean NUM_CPUS?\n    site.conf:9: NUM_CPU = 3\n" in text
    own = json.loads(config("check", "--json").stdout)["settings"]
    assert [each["name"] for each in own] == ["MEMORY", "DISK"]


@pytest.mark.parametrize(
    ("line", "status", "exit_status"),
    [
        ("startd.memory = 1024", "applies", 0),
        ("NEGOTIATOR.PRIORITY_HALFLIFE = 60", "applies", 0),
        ("SUSPEND = true", "applies", 3),
        ("SPOOL = /var/lib/condor/spool", "applies", 3),
        ("MEMORY = lots", "applies", 1),
        ("MASTER.MEMORY = 1", "not needed", 0),
        ("USE_PID_NAMESPACES = False", "not needed", 0),
        ("USE_PID_NAMESPACES = True", "unsupported", 3),
        ("COLLECTOR.ALLOW_READ = *", "unsupported", 3),
        ("DAEMON_LIST = MASTER, JOB_ROUTER", "unsupported", 3),
        ("use FEATURE : OAuth", "unsupported", 3),
    ],
)
def test_the_exit_status_says_whether_all_carries_over(check, line, status, exit_status):
    report = check(line)
    assert (list(report["statuses"].values()), report["exit"]) == ([status], exit_status)


def test_check_goes_on_after_a_fault(check):
    lines = ["plain words", "use ROLE : Exceute", "include : absent", "STARTD.MEMORY = 4 GB"]
    report = check("\n".join([*lines, "NUM_CPUS = 2", "if true"]))
    assert [each["origin"]["line"] for each in report["errors"]] == [1, 2, 3, 4, 6]
    assert report["errors"][1]["remedy"] == "Did you mean role:execute?"
    assert (report["statuses"]["NUM_CPUS"], report["exit"]) == ("applies", 1)


def test_a_sites_folder_is_read_from_its_main_file(config, folder):
    write("etc é/condor_config", "LOCAL_CONFIG_DIR = first, /absent\ninclude : more")
    write("etc é/pool_password", "not a setting")
    for name in ("more", "first/z", "config.d/a", "config.d/a.rpmsave"):
        write(f"etc é/{name}", "NUM_CPUS = 1")
    report = json.loads(config("check", "--json", "etc é").stdout)
    assert [Path(name).name for name in report["files"]] == ["condor_config", "more", "z", "a"]
    [note] = report["notes"]
    assert "/absent, in LOCAL_CONFIG_DIR, does not exist" in note


@pytest.mark.usefixtures("only_sqlite")
def test_a_pools_own_folder_is_checked_with_its_saved_settings(own_pool, config):
    saved = write(own_pool.home.path / "config.d/zz-kuntur-up.conf", "NUM_CPUS = 1")
    assert json.loads(config("check", "--json", saved.parent).stdout)["files"] == [str(saved)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_check_reads_what_windows_saves(config, encoding):
    saved = SITE.replace("\n", "\r\n").encode(encoding)
    plain = config("check", "-", input=SITE.encode(), text=False)
    assert config("check", "-", input=saved, text=False).stdout == plain.stdout
    assert 'standard input:3: Room = "Café 1"'.encode() in plain.stdout


@pytest.mark.parametrize(
    "line",
    [
        "include command : {}",
        "include : {} |",
        "include ifexist command : {}",
        "include command into cache : {}",
        "LOCAL_CONFIG_FILE = {} |",
    ],
)
def test_check_runs_a_command_only_when_asked_to_and_once(check, folder, line):
    text = line.format(program(folder / "probe", "echo ran >> runs; echo 'NUM_CPUS = 7'"))
    report = check(text)
    assert not (folder / "runs").exists()
    assert (report["exit"], "was not run" in report["warnings"][0]) == (3, True)

    assert check(text, "--run-commands")["statuses"]["NUM_CPUS"] == "applies"
    assert (folder / "runs").read_text() == "ran\n"
    assert not (folder / "cache").exists()


def test_check_never_runs_an_inventory(check, folder):
    probe = program(folder / "probe", "touch ran")
    assert check(f"MACHINE_RESOURCE_INVENTORY_Cogs = {probe}", "--run-commands")["exit"] == 0
    assert not (folder / "ran").exists()


SECRETS = """\
Word = hush-1
DB_PASSWORD = $(Word)
STARTER_JOB_ENVIRONMENT = "A=1 API_TOKEN=hush-2"
Site = https://ana:hush-3@example.org/
Header = Authorization: Bearer hush-4
MEMORY = $ENV(MY_SECRET)
"""


@pytest.mark.parametrize("words", [[], ["--json"], ["--raw", "-v"]])
def test_a_listing_hides_secrets(own_pool, config, words):
    write(own_pool.home.path / "config.d/site", SECRETS)
    own_pool.environ["MY_SECRET"] = "hush-5"
    result = config(*words)
    assert "A=1 API_TOKEN=<hidden>" in result.stdout
    assert "hush" not in result.stdout + result.stderr


@pytest.mark.parametrize("words", [[], ["--json"], ["--run-commands"]])
def test_check_hides_secrets_unless_asked(own_pool, config, words):
    faults = "hush-6\nhush-7+x=\ninclude command : echo --password hush-8\n"
    own_pool.environ["MY_SECRET"] = "hush-5"
    result = config("check", write("site.conf", SECRETS + faults), *words)
    assert "hush" not in result.stdout + result.stderr
    shown = config("check", "site.conf", "--show-secrets", *words).stdout
    assert set(re.findall(r"hush-(\d)", shown)) == set("12345678")


def test_each_remedy_names_knobs_that_apply(tmp_path):
    reasons = " ".join([*foreign.UNNEEDED, *foreign.UNSUPPORTED])
    named = set(re.findall(r"(?<!\$)\b[A-Z]+_[A-Z_]*[A-Z]\b", reasons)) - {"SET_JOB_ATTR"}
    config = load_config(tmp_path, environ={f"_CONDOR_{name}": "1" for name in named})
    assert {config.judge().verdict(each).status for each in config.settings()} == {"applies"}


def test_htcondors_own_examples_have_no_unknown_knob(config):
    examples = Path(os.environ.get("HTCONDOR_UTILS_BIN", "/absent"), "../etc/examples/condor")
    if not examples.is_dir():
        pytest.skip("HTCONDOR_UTILS_BIN does not name the bin folder of htcondor-utils")
    paths = [*examples.glob("00-*"), *examples.glob("*.dedicated.*"), *examples.glob("*.ha_*")]
    paths.append(examples / "condor_config.local.central.manager")
    report = json.loads(config("check", "--json", *sorted(paths)).stdout)
    assert report["errors"] == []
    statuses = {each["status"] for each in report["settings"]}
    assert statuses >= {"not needed", "unsupported"}
    assert "unknown" not in statuses
