"""The mail that a job's `notification` asks for, through a stand-in for the mail program."""

import pytest
from support.pools import KNOBS, PersonalPool, program, until

from kuntur.errors import SubmitError

MISSING_INPUT = "should_transfer_files = yes\ntransfer_input_files = absent"
# It hangs while a file `hang` exists, fails while `fail` does, and else keeps what it was given.
MAIL = """cd "$(dirname "$0")"
echo >> tries
[ -e hang ] && exec sleep 600
[ -e fail ] && { echo no route >&2; exit 75; }
{ printf '%s\\0' "$@"; cat; } > new.$$ && mv new.$$ sent.$$"""


class Post:
    def __init__(self, folder):
        self.folder = folder
        self.program = program(folder / "mail", MAIL)

    def about(self, cluster):
        """The arguments and the text of each mail."""
        files = sorted(self.folder.glob("sent.*"), key=lambda file: file.stat().st_mtime_ns)
        mails = [file.read_text().split("\0") for file in files]
        return [(mail[:-1], mail[-1]) for mail in mails if f"Condor job {cluster}." in mail[-1]]

    def wait_for(self, cluster, count=1):
        until(lambda: len(self.about(cluster)) >= count, f"mail about {cluster}")
        return self.about(cluster)


@pytest.fixture(scope="module")
def _site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mail")
    pool = PersonalPool(folder)
    pool.post = Post(folder)
    pool.up(
        *KNOBS, f"MAIL={pool.post.program}", "EMAIL_DOMAIN=pool.test", "MAIL_FROM=pool@pool.test"
    )
    yield pool
    pool.down()


@pytest.fixture
def site(_site, folder):
    yield _site
    for name in ("hang", "fail"):
        (_site.post.folder / name).unlink(missing_ok=True)


def test_a_failed_jobs_mail_has_the_answer_of_why_and_its_text_stays_text(site):
    program("job", r"printf 'x\r~!touch /owned\n.\n%0300d ~c\n' 0 >&2; exit 3")
    cluster = site.submit(
        "executable = job\nerror = err\nnotification = Error\nnotify_user = ana, ops@example.org\n"
        'email_attributes = Colour, Absent\n+Colour = "red"\nqueue'
    )

    ((arguments, text),) = site.post.wait_for(cluster)

    subject = f"[Condor] Condor Job {cluster}.0"
    assert arguments == ["-s", subject, "-r", "pool@pool.test", "ana@pool.test", "ops@example.org"]
    assert "exited normally with status 3" in text
    assert site.api.why(cluster)[0].cause in text
    assert "~!touch /owned" in text
    assert 'Colour = "red"' in text
    assert not [line for line in text.splitlines() if line.startswith(("~", ".")) or line[250:]]


def test_each_notification_sends_what_htcondor_would(site):
    program("job", "exit $1")
    cases = {
        ("Never", "arguments = 1"): [],
        ("Error", "arguments = 0"): [],
        ("Error", "arguments = 0\nhold = true"): [],
        ("Error", "arguments = 0\non_exit_hold = true"): [],
        ("Error", "arguments = 4\nsuccess_exit_code = 4"): [],
        ("Complete", MISSING_INPUT): [],
        ("Error", MISSING_INPUT): ["is being put on hold"],
        ("Complete", "arguments = 1\nmax_retries = 2"): ["exited normally with status 1"],
        ("Start", "arguments = 1\nmax_retries = 2"): ["has started on slot1"],
        ("Always", "arguments = 0\non_exit_hold = true"): ["is being put on hold"],
        ("Always", "hold = true\nperiodic_remove = true"): ["is being removed"],
    }
    clusters = {
        case: site.submit("executable = job\nnotification = {}\n{}\nqueue".format(*case))
        for case in cases
    }
    site.api.wait(list(clusters.values()), timeout=60)
    for case, cluster in clusters.items():
        site.post.wait_for(cluster, len(cases[case]))
    site.post.wait_for(site.submit("executable = job\nnotification = Complete\nqueue"))

    for case, cluster in clusters.items():
        texts = [text for _, text in site.post.about(cluster)]
        assert len(texts) == len(cases[case]), case
        assert all(f"\n{news}" in text for news, text in zip(cases[case], texts, strict=True))


@pytest.mark.parametrize("address", ["-oQ/tmp/x", "|id", "/tmp/file", "a@b;id", "+folder"])
def test_an_address_can_be_nothing_but_an_address(site, address):
    job = "executable = /bin/true\nnotification = Complete\n"
    with pytest.raises(SubmitError, match="is not a mail address"):
        site.submit(f"{job}notify_user = {address}\nqueue")

    ((arguments, text),) = site.post.wait_for(site.submit(f'{job}+NotifyUser = "{address}"\nqueue'))

    assert arguments[4:] == [f"{site.home.path.owner()}@pool.test"]
    assert "is not a mail address" in text


def test_mail_that_fails_is_warned_of_once_and_sent_once_by_the_next_server(site):
    (site.post.folder / "fail").touch()
    (tries := site.post.folder / "tries").write_text("")
    cluster = site.submit("executable = /bin/true\nnotification = Complete\nqueue 3")
    until(lambda: len(tries.read_text()) >= 3, "a try at each")
    (warning,) = site.complaints()
    assert "exited with code 75: no route" in warning

    site.kill("server")
    (site.post.folder / "fail").unlink()
    site.api.slots()

    site.post.wait_for(cluster, 3)
    site.post.wait_for(site.submit("executable = /bin/true\nnotification = Complete\nqueue"))
    assert len(site.post.about(cluster)) == 3


def test_a_hung_mail_program_stalls_no_job_and_is_killed(site):
    site.up("MAIL_TIMEOUT=1")
    (site.post.folder / "hang").touch()
    cluster = site.submit("executable = /bin/true\nnotification = Complete\nqueue 20")

    assert site.api.wait(cluster, timeout=60).succeeded == 20
    until(lambda: any("killed after MAIL_TIMEOUT" in line for line in site.complaints()))


def test_sendmail_gets_headers_and_a_submit_says_when_there_is_no_program(site):
    job = "executable = /bin/true\nnotification = Complete\nnotify_user = ana\nqueue"
    site.up("MAIL=/absent/mail")
    submitted = site.api.submit(text=job.replace("queue", "hold = true\nqueue"))
    assert ["/absent/mail is not a program" in each for each in submitted.warnings] == [True]

    site.up(f"SENDMAIL={site.post.program}")
    ((arguments, text),) = site.post.wait_for(cluster := site.submit(job))

    assert arguments == ["-t", "-i"]
    assert f"Subject: [Condor] Condor Job {cluster}.0\nTo: ana@pool.test\n" in text
