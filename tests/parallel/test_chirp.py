import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from htchirp import HTChirp
from support.chirping import HTCONDOR, WAIT, Chirper
from support.job_accounts import Submitter
from support.pools import program, until


def running(pool, folder, *lines):
    program(folder / "job.sh", WAIT)
    job = pool.submit("\n".join(["executable = job.sh", "output = out", *lines, "queue"]))
    return job, Chirper(pool, job, folder / f"config-{job}")


def test_htchirp_reaches_the_ad_the_log_and_the_files(pool, folder):
    lines = "want_io_proxy = true", "log = log", "periodic_hold = Progress > 90"
    job, chirper = running(pool, folder, *lines)
    large = os.urandom(2**21 + 5)
    (folder / "local").write_bytes(large)
    with chirper.client() as chirp:
        chirp.set_job_attr("Note", '"two words"')
        chirp.set_job_attr_delayed("ChirpSteps", "3 + 4")
        assert (pool.ad(job)["Note"], pool.ad(job).evaluate("ChirpSteps")) == ("two words", 7)
        assert chirp.get_job_attr("note") == '"two words"'
        assert chirp.get_job_attr("Absent") == "UNDEFINED"
        assert chirp.get_job_attr_delayed("ChirpSteps") == "3 + 4"
        for name in ("Owner", "JobStatus", "NumJobStarts", "ExitCode", "WantIOProxy"):
            with pytest.raises(HTChirp.NotAuthorized):
                chirp.set_job_attr(name, "4")
        with pytest.raises(HTChirp.NotAuthorized):
            chirp.set_job_attr_delayed("Steps", "1")
        with pytest.raises(HTChirp.InvalidRequest):
            chirp.set_job_attr("Note", "two words")
        chirp.ulog("halfway\n...\n005 forged")
        (event,) = [line for line in (folder / "log").read_text().splitlines() if "forged" in line]
        assert event.startswith("008 ") and "halfway" in event

        chirp.mkdir("a folder")
        assert chirp.putfile("local", "a folder/large", 0o440) == len(large)
        assert chirp.stat("a folder/large")["mode"] == 0o100440
        chirp.getfile("a folder/large", "back")
        assert (folder / "back").read_bytes() == large
        chirp.write(b"0123456789", "digits", "wc")
        chirp.write(b"abcd", "digits", offset=1, stride_length=2, stride_skip=4)
        chirp.write(b"!", "digits", "wa")
        assert chirp.read("digits", 100) == b"0ab34cd789!"
        assert chirp.read("digits", 3, 0, 1, 3) == b"03d"
        chirp.truncate("digits", 2)
        chirp.utime("digits", 5, 6)
        chirp.link("digits", "a folder/hard")
        chirp.symlink("large", "a folder/soft")
        chirp.rename("digits", "moved")
        assert chirp.readlink("a folder/soft") == b"large"
        assert chirp.getdir("a folder") == ["hard", "large", "soft"]
        listed = chirp.getlongdir("a folder")["hard"]
        assert (listed["size"], listed["mtime"], listed["nlink"]) == (2, 6, 2)
        assert chirp.statfs(".")["f_blocks"] == os.statvfs(folder).f_blocks
        assert chirp.whoami() == pool.ad(job)["User"]
        os.mkfifo(folder / "pipe")
        for error, attempt in (
            (HTChirp.NotEmpty, lambda: chirp.rmdir("a folder")),
            (HTChirp.IsDir, lambda: chirp.read("a folder", 1)),
            (HTChirp.DoesntExist, lambda: chirp.access("absent", "f")),
            (HTChirp.AlreadyExists, lambda: chirp.write(b"", "moved", "wcx")),
            (HTChirp.NotAuthorized, lambda: chirp.read("pipe", 1)),
            (HTChirp.BadFD, lambda: chirp._write(99, b"lost\n", 5)),
        ):
            with pytest.raises(error):
                attempt()
        chirp.rmall("a folder")
        assert not (folder / "a folder").exists()
        chirp.set_job_attr("Progress", "95")
    assert pool.finish(job)["JobStatus"] == 5
    with pytest.raises(HTChirp.NotAuthenticated):
        chirper.client()


def test_appends_stay_whole_and_rude_clients_harm_nobody(pool, folder):
    _, chirper = running(pool, folder, "want_io_proxy = true")
    cookie = f"cookie {chirper.cookie}\n".encode()

    def dial(text):
        connection = socket.create_connection((chirper.host, chirper.port), timeout=60)
        connection.sendall(text)
        return connection

    def answers(text):
        with dial(text) as connection:
            connection.shutdown(socket.SHUT_WR)
            return connection.makefile("rb").read().split()

    assert answers(b"stat .\n") == answers(cookie[:-2] + b"\n") == [b"-1"]
    assert answers(cookie + b"\xff\0\nread x\nstat \0\nversion\n") == b"0 -8 -8 -8 2".split()
    assert answers(cookie + b"x" * 6000 + b"\nversion\n") == [b"0", b"-5"]
    answers(cookie + b"open shared cwa 420\nwrite 3 2\nokwrite 3 100\ncut short")
    dial(cookie + b"getfile /bin/sh\nget_job_attr Cmd\nulo").close()
    with dial(b""), dial(cookie + b"putfile stalled 420 100\nhalf"), ThreadPoolExecutor(3) as crowd:

        def put(letter):
            return chirper.run("put", "-mode", "cwa", "-", "shared", text=letter * 2**21 + "\n")

        assert set(crowd.map(put, "abc")) == {(0, "", "")}
    lines = sorted((folder / "shared").read_text().splitlines())
    assert [(set(line), len(line)) for line in lines] == [({each}, 2**21) for each in "abc"]
    assert pool.complaints() == []


@pytest.mark.skipif(not HTCONDOR.exists(), reason="HTCONDOR_UTILS_BIN is not set")
def test_condor_chirp_prints_what_htcondors_own_does(pool, folder):
    theirs = HTCONDOR / "libexec/condor/condor_chirp"
    _, chirper = running(pool, folder, "want_io_proxy = true")
    (folder / "local").write_text("0123456789")
    for line, status in (
        ("put local remote", 0),
        ("fetch remote -", 0),
        ("read -offset 1 -stride 2 3 remote 4", 0),
        ("stat remote", 0),
        ("set_job_attr Half 0.5", 0),
        ("get_job_attr Half", 0),
        ("get_job_attr_delayed ChirpAbsent", 0),
        ("whoami", 0),
        ("fetch absent -", 1),
        ("remove absent", 255),
        ("set_job_attr Owner 1", 255),
    ):
        expected = chirper.run(*line.split(), tool=theirs)[1]
        assert chirper.run(*line.split())[:2] == (status, expected), line

    # Theirs does not wait for its `put` to be stored, even as the job's last act.
    (folder / "large").write_bytes(os.urandom(3 * 2**20))
    program(folder / "last.sh", f"exec {theirs} put large copy")
    pool.finish(pool.submit("executable = last.sh\nwant_io_proxy = true\nqueue"))
    assert (folder / "copy").read_bytes() == (folder / "large").read_bytes()


def test_jobs_get_only_what_they_asked_for(pool, folder):
    program(folder / "plain.sh", 'test -z "$_CONDOR_CHIRP_CONFIG" -a ! -e "$TMP/.chirp.config"')
    assert pool.finish(pool.submit("executable = plain.sh\nqueue"))["ExitCode"] == 0
    _, chirper = running(pool, folder, "+WantDelayedUpdates = true")
    with chirper.client() as chirp:
        chirp.set_job_attr_delayed("ChirpDone", "1")
        with pytest.raises(HTChirp.InvalidRequest):
            chirp.ulog("text")
    status, _, errors = chirper.run("stat", ".")
    assert status == 255 and "want_io_proxy = true" in errors


def test_a_request_waits_out_the_restart_of_the_worker_and_the_server(own_pool, folder):
    own_pool.up()
    job, chirper = running(own_pool, folder, "want_io_proxy = true")
    own_pool.kill("server")
    own_pool.kill("worker")
    waiting = chirper.start("set_job_attr", "Survived", "true")
    own_pool.up()
    assert waiting.communicate(timeout=60) == ("", "")
    with chirper.client() as chirp:
        descriptor = chirp._open("kept", "wc")
        own_pool.kill("server")
        own_pool.up()
        chirp._write(descriptor, b"still open", 10)
    assert own_pool.ad(job)["Survived"] is True
    assert (folder / "kept").read_text() == "still open"


def test_a_guest_on_another_machine_acts_as_its_owner_and_no_more(
    new_shared_pool, two_users, folder
):
    pool = new_shared_pool()
    pool.add_worker()
    owner, other = two_users
    other.write(other.home / "private", "not yours", 0o600)
    submitter = Submitter(pool, owner)
    said = submitter.output_of(
        f"""echo result | condor_chirp put - made
        condor_chirp chmod made 600
        condor_chirp fetch {other.home}/private - 2>&1
        condor_config_val full_hostname
        condor_q -jobads $_CONDOR_JOB_AD -af RequestCpus 'RequestCpus + 1'""",
        "want_io_proxy = true",
    )
    assert said == "chirp: couldn't getfile: Permission denied\nworker0\n1 2\n"
    made = (submitter.folder / "made").stat()
    assert (made.st_uid, made.st_mode & 0o777) == (owner.uid, 0o600)
    assert not (submitter.folder / ".chirp.config").exists()

    _, roots = running(pool, folder, "want_io_proxy = true")
    with roots.client() as chirp:
        chirp.write(b"mine", "here", "wc")
        for attempt in (
            lambda: chirp.read(str(other.home / "private"), 9),
            lambda: chirp.set_job_attr("Iwd", '"/"'),
        ):
            with pytest.raises(HTChirp.NotAuthorized):
                attempt()

    program(folder / "spooled.sh", "echo kept | condor_chirp put - result")
    (folder / "spooled.sub").write_text("executable = spooled.sh\nwant_io_proxy = true\nqueue")
    job = int(pool.run("condor_submit", "-terse", "-spool", "spooled.sub").stdout.split(".")[0])
    until(lambda: pool.ad(job)["JobStatus"] == 4, "the spooled job to end")
    assert not (folder / "result").exists()
    pool.run("condor_transfer_data", job)
    assert (folder / "result").read_text() == "kept\n"
    assert pool.complaints() == []
