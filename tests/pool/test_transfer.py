"""Which files travel with a job, where they land, and what happens when one cannot."""

import errno
import os
import shutil
import stat
from pathlib import Path

import pytest
from support.pools import program
from support.probes import (
    TRANSFER,
    Gate,
    assert_tidy,
    hold_codes,
    run_script,
    run_transferring,
    submit_script,
)

from kuntur.host.home import ROLES


def write(*paths):
    """Files that each hold their own name."""
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.fsencode(path))


def making(*paths):
    """A script that does the same in its sandbox."""
    return "\n".join(f"mkdir -p $(dirname {path}); printf {path} > {path}" for path in paths)


def arrived():
    """The files in the current folder, apart from those that every job here has."""
    files = {str(path): path.read_text() for path in Path().rglob("*") if path.is_file()}
    return {name: text for name, text in files.items() if name not in ("job.sh", "out", "err")}


@pytest.mark.parametrize(
    ("listed", "preserve", "found"),
    [
        ("d", False, "d/e/g d/f"),
        ("d/", False, "e/g f"),
        ("d/e/g", False, "g"),
        ("link/", False, "e/g f"),
        ("d/e/g", True, "d/e/g"),
        ("d/e/", True, "d/e/g"),
        ("{folder}/d/e/g", True, "g"),
    ],
)
def test_inputs_land_where_htcondor_puts_them(pool, folder, listed, preserve, found):
    write("d/f", "d/e/g")
    os.symlink("d", "link")

    settings = f"transfer_input_files = {listed}\npreserve_relative_paths = {preserve}"
    script = "find * -type f ! -name job.sh ! -name '_condor*' | sort | xargs"

    run_transferring(pool, script, settings.format(folder=folder))

    assert Path("out").read_text() == f"{found}\n"


@pytest.mark.parametrize(
    ("listed", "more", "expected"),
    [
        ("d", "", {"d/f": "d/f", "d/e/g": "d/e/g"}),
        ("d/", "", {"f": "d/f", "e/g": "d/e/g"}),
        ("d/e/g", "", {"g": "d/e/g"}),
        ('""', "", {}),
        ("d/e/g", "preserve_relative_paths = true", {"d/e/g": "d/e/g"}),
        ("d", 'transfer_output_remaps = "d=new"', {"new/f": "d/f", "new/e/g": "d/e/g"}),
        ("d", 'transfer_output_remaps = "d/f=ff"', {"ff": "d/f", "d/e/g": "d/e/g"}),
        ("d/e/g", 'transfer_output_remaps = "g=a/b/h; unused=x"', {"a/b/h": "d/e/g"}),
        ("top, d/f", 'transfer_output_remaps = "top=/dev/null"', {"f": "d/f"}),
        ("d, top", 'transfer_output_remaps = "d=/dev/null"', {"top": "top"}),
    ],
)
def test_outputs_land_where_htcondor_puts_them(pool, listed, more, expected):
    script = making("d/f", "d/e/g", "top")

    ad = run_transferring(pool, script, f"transfer_output_files = {listed}\n{more}")

    assert ad["JobStatus"] == 4, ad["HoldReason"]
    assert arrived() == expected
    assert Path("/dev/null").is_char_device()


def test_without_a_list_new_and_changed_top_level_files_come_back(pool):
    write("in/same", "in/changed", "in/d/f")
    script = f"""
        {making(".dot", "d/new", "folder/new")}
        printf IN/CHANGED > changed; printf tmp > $TMPDIR/tmp; ln -s same link; mkfifo pipe
    """

    run_transferring(pool, script, "transfer_input_files = in/")

    new = {name: text for name, text in arrived().items() if not name.startswith("in/")}
    assert new == {".dot": ".dot", "changed": "IN/CHANGED", "tmp": "tmp", "link": "in/same"}
    assert not Path("link").is_symlink()


def test_modes_and_empty_folders_travel_both_ways(pool):
    write("in/d/file")
    Path("in/d/file").chmod(0o751)
    Path("in/d/empty").mkdir(0o710)

    run_transferring(pool, "", "transfer_input_files = in/d\ntransfer_output_files = d")

    assert stat.filemode(os.stat("d/file").st_mode) == "-rwxr-x--x"
    assert stat.filemode(os.stat("d/empty").st_mode) == "drwx--x---"


def test_stdin_initialdir_and_a_program_without_its_x_bit(pool):
    write("run/data/in")
    program("job.sh", "cat; echo ' and stderr' >&2").chmod(0o644)
    settings = "initialdir = run\ninput = data/in\noutput = both\nerror = both"

    pool.finish(pool.submit(f"executable = job.sh\n{TRANSFER}\n{settings}\nqueue"))

    assert Path("run/both").read_text() == "run/data/in and stderr\n"


def test_names_may_hold_any_bytes(pool):
    names = ["two words", "año", "caf\udce9", "line\nbreak", "-rf", "x" * 251]
    write(*(f"in/{name}" for name in names))
    settings = "transfer_input_files = in\nlog = caf\udce9.log"

    run_transferring(pool, 'cd in; for f in *; do cp -- "$f" "../$f.out"; done', settings)

    for name in names:
        assert Path(f"{name}.out").read_bytes() == os.fsencode(f"in/{name}")
    assert "Job terminated" in Path("caf\udce9.log").read_text()


def peak_mib(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) // 1024


def test_a_large_file_is_never_held_in_memory(own_pool):
    size = 300 * 2**20
    with open("big", "wb") as big:
        big.truncate(size)
    run_transferring(own_pool, "")
    before = [peak_mib(own_pool.home.pid(role)) for role in ROLES]

    run_transferring(own_pool, "echo >> big; mv big bigger", "transfer_input_files = big")

    assert Path("bigger").stat().st_size == size + 1
    Path("bigger").unlink()
    after = [peak_mib(own_pool.home.pid(role)) for role in ROLES]
    assert all(now - then < 50 for now, then in zip(after, before, strict=True)), (before, after)


def test_thousands_of_small_files_travel_both_ways(pool):
    names = [f"in/{n % 30}/{n}" for n in range(2000)]
    write(*names)

    run_transferring(pool, "mv in back", "transfer_input_files = in\ntransfer_output_files = back")

    assert [Path(name.replace("in", "back")).read_text() for name in names] == names
    assert_tidy(pool)


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda path: os.symlink("nowhere", path), "No such file"),
        (os.mkfifo, "pipe or a device"),
        (lambda path: os.symlink("/dev/zero", path), "pipe or a device"),
        (lambda path: os.symlink(".", path), "link to a folder"),
    ],
    ids=["dangling link", "pipe", "device", "loop"],
)
def test_an_input_that_is_no_file_holds_the_job_before_it_starts(pool, folder, make, says):
    write("in/a")
    make("in/odd")
    with open("in/z", "wb") as large:  # still on its way when the worker gives up
        large.truncate(50 * 2**20)

    ad = run_transferring(pool, "", "transfer_input_files = in")

    assert (ad["HoldReasonCode"], ad["NumJobStarts"]) == (13, 0)
    assert f"{folder}/in/odd" in ad["HoldReason"] and says in ad["HoldReason"]


@pytest.mark.parametrize(
    "script",
    ["", "mkfifo odd", "ln -s /dev/zero odd", "mkdir odd; ln -s .. odd/loop"],
    ids=["missing", "pipe", "device", "loop"],
)
def test_an_output_that_is_no_file_holds_the_job_and_the_rest_come_back(pool, script):
    script += "\nprintf good > good; echo said; exit 7"

    ad = run_transferring(pool, script, "transfer_output_files = odd, good")

    assert (ad["HoldReasonCode"], ad["ExitCode"]) == (12, 7)
    assert "/odd" in ad["HoldReason"]
    assert (arrived(), Path("out").read_text()) == ({"good": "good"}, "said\n")


@pytest.mark.parametrize(("make", "number"), [(os.mkdir, errno.EISDIR), (os.mkfifo, errno.ENXIO)])
def test_a_target_that_takes_no_file_holds_the_job_and_stays_as_it_was(pool, folder, make, number):
    make("a")
    before = os.stat("a").st_mode

    ad = run_transferring(pool, making("a", "b"))

    assert hold_codes(ad) == (12, number)
    assert f"{folder}/a" in ad["HoldReason"]
    assert (os.stat("a").st_mode, arrived()) == (before, {"b": "b"})


def test_an_output_goes_through_a_link_at_its_target(pool):
    write("store/old")
    os.symlink("store/old", "a")

    run_transferring(pool, making("a"))

    assert Path("a").is_symlink()
    assert Path("store/old").read_text() == "a"


def test_a_missing_input_holds_the_job_until_it_is_there(pool):
    write("in")
    job = submit_script(pool, "cat in", f"{TRANSFER}\ntransfer_input_files = in\nhold = true")
    os.unlink("in")
    pool.api.act("release", job)
    assert hold_codes(pool.finish(job)) == (13, errno.ENOENT)

    write("in")
    pool.api.act("release", job)

    assert pool.finish(job)["ExitCode"] == 0


def test_transfers_past_their_limits_hold_the_job(pool):
    Path("in").write_bytes(bytes(2 * 2**20))

    too_much_in = run_transferring(pool, "", "transfer_input_files = in\nmax_transfer_input_mb = 1")
    too_much_out = run_transferring(
        pool, "head -c 3000000 /dev/zero > big; echo said", "max_transfer_output_mb = 1"
    )

    assert (too_much_in["HoldReasonCode"], too_much_out["HoldReasonCode"]) == (32, 33)
    assert Path("out").read_text() == "said\n"
    assert not Path("big").exists()
    assert_tidy(pool)


def test_streamed_output_shows_while_the_job_runs(pool):
    gate = Gate()
    Path("out").write_text("from an earlier run\n")
    settings = f"{TRANSFER}\noutput = out\nerror = err\nstream_output = true"
    job = submit_script(pool, f"echo first; echo late >&2\n{gate.script}\necho second", settings)
    gate.wait_for()

    assert Path("out").read_text() == "first\n"
    assert not Path("err").exists()
    gate.open()
    pool.finish(job)
    assert (Path("out").read_text(), Path("err").read_text()) == ("first\nsecond\n", "late\n")


def test_without_transfer_a_job_runs_in_its_own_folder(pool, folder):
    run_script(pool, "pwd; test -r $_CONDOR_JOB_AD && echo ad", "output = out")

    assert Path("out").read_text() == f"{folder}\nad\n"


@pytest.mark.parametrize("script", ["rm -rf * .[a-z]*", 'rm -rf "$PWD"'])
def test_a_job_may_delete_its_sandbox(pool, script):
    ad = run_transferring(pool, script)

    assert ad["ExitCode"] == 0
    assert_tidy(pool)


def test_what_a_job_locks_holds_it_and_is_still_cleaned_up(own_pool):
    if os.geteuid() != 0:
        own_pool.up()
    elif shutil.which("setpriv"):  # so that modes bind root as they do an ordinary user
        own_pool.run("setpriv", "--bounding-set=-all", "--inh-caps=-all", "kuntur", "up")
    else:
        pytest.skip("root needs setpriv, of util-linux, to give up its powers")

    ad = run_transferring(
        own_pool, f"{making('a/b/c', 'secret')}; chmod 0 a/b a secret; chmod 500 ."
    )

    assert hold_codes(ad) == (12, errno.EACCES)
    assert_tidy(own_pool)
    assert own_pool.complaints() == []
