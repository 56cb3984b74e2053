"""Inputs that come from URLs, and outputs that go to them."""

import errno
import os
from pathlib import Path

import pytest
from support.pools import KNOBS, PersonalPool, program, until
from support.probes import (
    TRANSFER,
    hold_codes,
    is_alive,
    pid_in,
    run_script,
    run_transferring,
    submit_script,
)
from support.web import Site, make_certificate, multi_file_plugin, single_file_plugin

FAILED = 256  # as HTCondor has it for a plugin that exits with 1


@pytest.fixture(scope="module")
def _common_pool(tmp_path_factory):
    folder = tmp_path_factory.mktemp("urls")
    plugins = multi_file_plugin(folder / "new", "vault"), single_file_plugin(folder / "old", "tape")
    pool = PersonalPool(folder)
    yield from pool.kept_up(
        *KNOBS, f"FILETRANSFER_PLUGINS={plugins[0]},{plugins[1]}", "URL_TRANSFER_RETRIES=2"
    )


@pytest.fixture
def site():
    with Site() as site:
        yield site


def test_urls_arrive_under_their_last_name_even_where_nothing_else_is_transferred(
    pool, site, folder
):
    site.files = {"/a/one?to=../x": b"1", "/..%2Ftwo": b"2", "/final": b"3", "/in": b"4"}
    site.mishaps = {"/moved": ["final"]}
    Path("a b").write_text("5")
    urls = f"{site.url}/a/one?to=../x#y, {site.url}/..%2Ftwo, {site.url}/moved"
    settings = f"transfer_input_files = {urls}, file://{folder}/a%20b\ninput = {site.url}/in"

    ad = run_script(pool, "cat one ..%2Ftwo moved - a%20b", f"{settings}\noutput = out")

    assert Path("out").read_text() == "12345"
    assert sorted(os.listdir()) == ["a b", "job.sh", "out"]
    assert ad["TransferInputStats"]["HttpSizeBytesLastRun"] == 4


def test_passing_faults_are_retried_and_a_short_body_never_counts(pool, site):
    site.files, site.mishaps = {"/data": b"whole"}, {"/data": [503, "cut"]}

    run_transferring(pool, "cat data", f"transfer_input_files = {site.url}/data")

    assert (Path("out").read_text(), site.gets["/data"]) == ("whole", 3)


def test_each_failure_holds_its_job_and_names_the_url_without_its_secrets(pool, site):
    site.files = {"/cut": b"abc", "/large": bytes(2**21)}
    site.mishaps = {
        "/cut": ["cut"] * 9,
        "/busy": [503] * 9,
        "/local": ["file:///etc/hostname"],
        "/loop": ["/loop"] * 99,
    }
    says = {
        site.url.replace("//", "//ana:secret@") + "/gone?key=secret": f"{site.url}/gone?...: the "
        "web server answered 404",
        f"{site.url}/cut": "before the end of the file (tried 3 times)",
        f"{site.url}/busy": "503 Service Unavailable (tried 3 times)",
        f"{site.url}/local": "redirects to file:///etc/hostname, which is not http",
        f"{site.url}/loop": "redirects more than 10 times",
        f"{site.url}/a/..": "does not end in a file's name",
        "http://127.0.0.1:port/a": "not a valid URL",
        "file:///no/such/file": "No such file",
        "file://relative/file": "three slashes",
    }
    jobs = {url: submit_script(pool, "", f"transfer_input_files = {url}") for url in says}
    large = f"transfer_input_files = {site.url}/large\nmax_transfer_input_mb = 1"

    assert run_script(pool, "", large)["HoldReasonCode"] == 32
    for url, job in jobs.items():
        ad = pool.finish(job)
        assert hold_codes(ad) == (13, FAILED)
        assert says[url] in ad["HoldReason"] and "secret" not in ad["HoldReason"]
    assert site.gets["/gone?key=secret"] == 1 and "ana:secret" in site.logins


def test_a_password_does_not_follow_a_redirect_to_another_server(pool, site):
    with Site() as other:
        site.mishaps, other.files = {"/a": [f"{other.url}/a"]}, {"/a": b"a"}
        url = site.url.replace("//", "//ana:secret@")

        assert run_script(pool, "test -s a", f"transfer_input_files = {url}/a")["ExitCode"] == 0
        assert (site.logins, other.logins) == (["ana:secret"], [""])


def test_https_is_checked_against_the_authorities_that_the_job_names(pool, folder):
    with Site(make_certificate(folder / "site.pem")) as site:
        site.files = {"/a": b"safe"}
        wanted = f"transfer_input_files = {site.url}/a"

        assert "cannot be trusted" in run_transferring(pool, "", wanted)["HoldReason"]
        run_transferring(pool, "cat a", f"{wanted}, site.pem\nenvironment = SSL_CERT_FILE=site.pem")

    assert Path("out").read_text() == "safe"


def test_the_jobs_proxy_is_used(pool, site):
    with Site() as origin:
        site.files = {f"{origin.url}/a": b"by proxy"}
        proxy = f'environment = "http_proxy={site.url} no_proxy=none"'

        run_transferring(pool, "cat a", f"transfer_input_files = {origin.url}/a\n{proxy}")

    assert Path("out").read_text() == "by proxy"


def test_removal_ends_a_download_and_all_that_a_plugin_started(pool, site, folder):
    site.mishaps = {"/slow": ["hang"]}
    program("stuck", f"(setsid sleep 600 & echo $! > {folder}/pid); sleep 600")
    downloading = submit_script(pool, "", f"transfer_input_files = {site.url}/slow")
    plugging = submit_script(pool, "", "transfer_plugins = s = stuck\ntransfer_input_files = s://a")
    until(lambda: site.gets["/slow"])
    pid = pid_in("pid")
    assert "from their URLs" in pool.run("kuntur", "why", downloading).stdout

    for job in (downloading, plugging):
        pool.api.act("remove", job)
        assert pool.finish(job)["JobStatus"] == 3

    assert site.hung_up.wait(20)
    until(lambda: not is_alive(pid), "the plugin's child to end")


def test_plugins_of_both_forms_download_and_upload(pool, folder):
    for name in "abc":
        Path(name).write_text(f"{name}\n")
    multi_file_plugin("mine", "own")
    inputs = f"vault://{folder}/a?token=1, tape://{folder}/b, own://{folder}/c"
    remaps = f"x = vault://{folder}/far/x; y = tape://{folder}/far-y"
    settings = f'transfer_plugins = own,other = mine\ntransfer_output_remaps = "{remaps}"'

    ad = run_transferring(
        pool,
        "cat a b c; echo x > x; echo y > y; echo z > z",
        f"transfer_input_files = {inputs}\n{settings}",
    )

    assert ad["JobStatus"] == 4, ad["HoldReason"]
    assert Path("out").read_text() == f"a\n{os.getuid()}\nb\nc\n{os.getuid()}\n"
    assert [Path(name).read_text() for name in ("far/x", "far-y", "z")] == ["x\n", "y\n", "z\n"]
    assert set(os.listdir()) == {*"abcz", "err", "far", "far-y", "job.sh", "mine", "out"}
    slot = pool.api.slots()[0]
    assert (slot["HasFileTransferPluginMethods"], slot["Vault"]) == (
        "http,https,file,vault,tape",
        7,
    )


@pytest.mark.parametrize("scheme", ["vault", "file", "http"])
def test_output_destination_takes_all_but_stdout(pool, site, folder, scheme):
    place = f"{site.url}/far" if scheme == "http" else f"{scheme}://{folder}/far/"
    settings = f"output_destination = {place}\ntransfer_output_files = d, 100%\nerror = {place}"
    settings += "\nstream_error = true"  # which a URL cannot honour

    run_transferring(pool, "mkdir d; echo f > d/f; echo g > 100%; echo o; echo e >&2", settings)

    far = {f"/{path}": path.read_bytes() for path in Path("far").rglob("*") if path.is_file()}
    odd = "/far/100%25" if scheme == "http" else "/far/100%"
    assert far | site.files == {"/far/d/f": b"f\n", odd: b"g\n", "/far/_condor_stderr": b"e\n"}
    assert set(os.listdir()) - {"far"} == {"job.sh", "out"}


def test_a_plugins_failure_holds_the_job_with_its_exit_code_and_words(pool):
    program("silent", "exit 0")
    program("killed", "kill -9 $$")
    says = {
        "transfer_input_files = vault:///no/a?key=secret": (13, 3 << 8, "no luck with vault:///no"),
        "transfer_input_files = tape:///no/a": (13, 1 << 8, "old trouble"),
        "output_destination = vault:///dev/null": (
            12,
            3 << 8,
            "the plugin new exited with status 3",
        ),
        "transfer_input_files = s://a\ntransfer_plugins = s=silent": (13, -1004, "no result"),
        "transfer_input_files = s://a\ntransfer_plugins = s=killed": (13, 9, "by signal 9"),
        "transfer_input_files = gopher://a/b": (13, -1001, "no plugin for gopher://"),
        "output = gopher://a/b": (12, -1001, "no plugin for gopher://"),
    }
    program("job.sh", "touch made")
    jobs = {lines: pool.submit(f"executable = job.sh\n{lines}\nqueue") for lines in says}

    for lines, (code, subcode, words) in says.items():
        ad = pool.finish(jobs[lines])
        assert hold_codes(ad) == (code, subcode)
        assert words in ad["HoldReason"] and "secret" not in ad["HoldReason"]
        assert ad["NumJobStarts"] == lines.startswith("output_destination")


def test_a_scheme_that_no_machine_has_is_named_at_submit(pool):
    text = f"executable = /bin/true\n{TRANSFER}\noutput_destination = gopher://a/b\nqueue"

    submission = pool.api.submit(text=text)

    assert "gopher://" in "".join(submission.warnings)
    pool.api.act("remove", *submission.clusters)


def test_the_knobs_bound_plugins_and_turn_urls_off(own_pool, site):
    program("stuck", "sleep 600")
    own_pool.up("MAX_FILE_TRANSFER_PLUGIN_LIFETIME=1")
    stuck = run_script(own_pool, "", "transfer_plugins = s=stuck\ntransfer_input_files = s://a")
    assert hold_codes(stuck) == (13, errno.ETIME)

    own_pool.up("ENABLE_URL_TRANSFERS=false")

    refused = run_script(own_pool, "", f"transfer_input_files = {site.url}/a")
    assert "ENABLE_URL_TRANSFERS" in refused["HoldReason"] and not site.gets
