"""Users with tokens submit from folders that the server never opens, and fetch their outputs."""

import base64
import contextlib
import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from support.mounts import small_disk
from support.pools import program, until
from support.raw_requests import ask
from support.shared_pools import shared_pool

import kuntur
from kuntur.client import fetching
from kuntur.client.transport import Denied, Transport
from kuntur.errors import PoolError, SubmitError
from kuntur.files import stream
from kuntur.model.ids import JobId
from kuntur.protocol import api, spooling
from kuntur.protocol.codec import encode

KNOBS = ("MAX_SPOOL_MB_PER_USER=8", "MAX_JOBS_PER_OWNER=20", "SPOOL_RETENTION_AFTER_FETCH=3600")
NEVER = "requirements = false\nshell = true\n"


@pytest.fixture(scope="module")
def shared(open_folder):
    with shared_pool(open_folder, *KNOBS) as pool:
        pool.add_worker()
        pool.tokens = {name: pool.token(name) for name in ("owner", "stranger")}
        yield pool


@pytest.fixture(autouse=True)
def _own_receipts(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))


@pytest.fixture
def owner(shared, folder):
    yield kuntur.connect(token=shared.tokens["owner"])
    shared.api.act("remove", constraint="true", force=True)


def reserve(transport):
    return json.loads(transport.exchange("POST", "/clusters", b""))["cluster"]


def remotely(shared):
    state = {"XDG_STATE_HOME": os.environ["XDG_STATE_HOME"]}
    return shared.environ | state | {"KUNTUR_TOKEN": shared.tokens["owner"]}


def submit(user, text):
    (cluster,) = user.submit(text=text).clusters
    return cluster


def finish(user, cluster):
    progress = user.wait(cluster, timeout=60)
    assert progress.settled, user.why(cluster)
    return progress


def events(log):
    return re.findall(r"^(00[0159]) \(\d+\.(\d+)\.", Path(log).read_text(), re.MULTILINE)


def spool_of(shared):
    return shared.home.path / "spool/files"


@contextlib.contextmanager
def configured(shared, *knobs):
    settings = shared.home.path / "config.d/zz.conf"
    settings.write_text("\n".join(knobs))
    Transport(shared.home).exchange("POST", "/pool/reconfigure", b"")
    yield
    settings.unlink()
    Transport(shared.home).exchange("POST", "/pool/reconfigure", b"")


def test_inputs_leave_at_submit_and_outputs_come_at_fetch(shared, owner):
    program("job.sh", "cat big.dat data/deep/x - >all; wc -c <all; echo oops >&2; mkdir -p r/empty")
    Path("big.dat").write_bytes(b"." * 3 * 2**20)  # three times that would pass the quota
    Path("data/deep").mkdir(parents=True)
    Path("data/deep/x").write_text("xx")
    for proc in range(3):
        Path(f"run{proc}").mkdir()
        Path(f"run{proc}/in").write_text("i" * proc)
    cluster = submit(
        owner,
        """executable = job.sh
        initialdir = run$(Process)
        input = in
        transfer_input_files = ../big.dat, ../data
        transfer_output_files = r
        output = out
        error = ../errors/$(Process)
        log = ../jobs.log
        queue 3""",
    )
    Path("big.dat").unlink()
    assert [number for number, _ in events("jobs.log")].count("000") == 3
    assert finish(owner, cluster).succeeded == 3
    assert not Path("run0/out").exists()

    assert owner.fetch(f"{cluster}.1").jobs == [JobId(cluster, 1)]
    assert Path("run1/out").read_text() == f"{3 * 2**20 + 3}\n"
    assert not Path("run0/out").exists()
    assert [proc for number, proc in events("jobs.log") if number == "005"] == ["001"]

    assert {JobId(cluster, 0), JobId(cluster, 2)} <= set(owner.fetch().jobs)
    Path("run2/out").unlink()
    assert len(owner.fetch(cluster).jobs) == 3
    assert Path("run2/out").read_text() == f"{3 * 2**20 + 4}\n"
    assert Path("errors/0").read_text() == "oops\n"
    assert Path("run0/r/empty").is_dir()
    assert sorted(events("jobs.log")) == [
        (number, f"00{proc}") for number in ("000", "001", "005") for proc in range(3)
    ]
    owner.fetch(cluster, into="copy")
    assert Path("copy/run0/out").read_text() == Path("run0/out").read_text()
    assert Path("copy/jobs.log").read_text().count("Job terminated.") == 3
    assert not shared.complaints()


def test_a_job_never_sees_what_another_made_of_their_input(owner):
    Path("state").write_text("first\n")
    cluster = submit(
        owner,
        "shell = cat state; echo changed >state\ntransfer_input_files = state\n"
        "output = $(Process).out\nmax_materialize = 1\nqueue 2",
    )
    finish(owner, cluster)
    owner.fetch(cluster)
    assert [Path(name).read_text() for name in ("1.out", "state")] == ["first\n", "changed\n"]


def test_a_folder_holds_its_own_files_under_any_names(owner, monkeypatch):
    Path("beside").write_text("")
    Path("run/..%").mkdir(parents=True)
    Path(os.fsdecode(b"run/..%/\xff\n x")).write_text("odd")
    monkeypatch.chdir("run")
    cluster = submit(
        owner,
        "shell = mkdir .r; cp -r ..% beside .r; ls -A\ntransfer_input_files = ./, ../beside\n"
        'output = out\ntransfer_output_files = .r\ntransfer_output_remaps = ".r = back"\nqueue',
    )
    assert finish(owner, cluster).succeeded == 1
    owner.fetch(cluster)
    assert Path(os.fsdecode(b"back/..%/\xff\n x")).read_text() == "odd"
    assert [name for name in Path("out").read_text().split() if name[0] not in "._"] == ["beside"]


def test_paths_stay_in_the_spool(shared, owner, open_folder):
    up = "../" * 30
    target = open_folder / "dropped"
    cluster = submit(owner, f"shell = echo hello\noutput = {up}{target}\nerror = /dev/null\nqueue")
    assert finish(owner, cluster).succeeded == 1
    assert not target.exists()
    # Not rglob, which fails if the inputs are deleted meanwhile.
    assert any("dropped" in files for _, _, files in os.walk(spool_of(shared) / str(cluster)))
    owner.fetch(cluster)
    assert target.read_text() == "hello\n"


def test_held_and_removed_jobs_give_what_they_have(owner):
    text = "shell = echo tried\noutput = out\nlog = log\ntransfer_output_files = missing\nqueue"
    held, removed = submit(owner, text), submit(owner, f"log = log\n{NEVER}queue 2")
    assert finish(owner, held).held == 1
    owner.act("remove", f"{removed}.0")
    fetched = owner.fetch([held, removed])
    assert (fetched.held, fetched.jobs) == ([JobId(held, 0)], [JobId(removed, 0)])
    assert fetched.unfinished == 1
    assert Path("out").read_text() == "tried\n"
    assert "Job was held" in Path("log").read_text()
    assert Path("log").read_text().count("Job was aborted") == 1


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("should_transfer_files = NO", "should_transfer_files = NO"),
        ("output = out.$$(OpSys)", "macro in `output`"),
        ("transfer_input_files = in.$$(Arch)", "macro in `transfer_input_files`"),
        ("transfer_input_files = absent", "absent: No such file"),
        ("container_image = .", "cannot be a folder"),
    ],
)
def test_what_cannot_be_spooled_is_refused_by_name(owner, line, words):
    with pytest.raises(SubmitError, match=re.escape(words)):
        owner.submit(text=f"shell = true\n{line}\nqueue")
    assert not list(owner.query())


def test_only_the_owner_or_an_administrator_fetches(shared, owner):
    cluster = submit(owner, "shell = echo secret\noutput = out\nqueue")
    finish(owner, cluster)
    stranger = Transport.find(token=shared.tokens["stranger"])
    path = str(Path("out").absolute())
    for route, body in [
        ("search", spooling.ListOutputs([str(cluster)])),
        (f"{cluster}/files", spooling.ReadFiles([path])),
        (f"{cluster}/part", spooling.ReadPart(path)),
        (f"{cluster}/delivered", spooling.Delivered([0])),
    ]:
        with pytest.raises(Denied, match=r"belong to owner@.*ADMINISTRATOR"):
            stranger.exchange("POST", f"/spool/{route}", encode(body))
    assert fetching.has_unfetched(shared.api._transport, [str(cluster)])
    # An administrator writes nowhere that the job's owner chose.
    assert "--into" in shared.api.fetch(cluster).problems[0]
    assert not Path("out").exists()
    shared.api.fetch(cluster, into="look")
    assert Path("look/out").read_text() == "secret\n"
    assert JobId(cluster, 0) in owner.fetch().jobs


def test_a_token_reads_the_end_of_its_own_spooled_output(shared, owner):
    cluster = submit(owner, "shell = echo result\noutput = out\nqueue")
    owner.wait(cluster, timeout=60)
    route = f"jobs/{cluster}.0/output"

    own, others = (ask(shared, shared.tokens[name], "GET", route) for name in ("owner", "stranger"))

    assert base64.b64decode(json.loads(own[1])["data"]) == b"result\n" and others[0] == 403


def test_a_server_cannot_choose_where_files_go(owner, folder, monkeypatch):
    Path("work").mkdir()
    monkeypatch.chdir("work")
    cluster = submit(owner, "shell = echo text\noutput = out\nhold = true\nqueue 2")
    # To the client, an edit looks just like a server that lies about the job.
    owner.edit(f"{cluster}.0", {"Out": str(folder / "elsewhere")})
    owner.edit(f"{cluster}.1", {"Out": ".profile"})
    owner.act("release", cluster)
    assert finish(owner, cluster).succeeded == 2
    fetched = owner.fetch(cluster)
    assert (len(fetched.problems), fetched.jobs) == (2, [])
    assert [path.name for path in folder.rglob("*")] == ["work"]


def test_an_output_that_the_job_did_not_declare_is_not_written(owner, monkeypatch):
    cluster = submit(owner, "shell = echo text\noutput = out\nqueue")
    finish(owner, cluster)
    honest = fetching._listing

    def lying(*arguments):
        for line in honest(*arguments):
            for job in getattr(line, "jobs", []):
                job.outputs.append(spooling.Output(f"{os.getcwd()}/sub/planted", 1, 1))
            yield line

    monkeypatch.setattr(fetching, "_listing", lying)
    assert "did not declare it" in owner.fetch(cluster).problems[0]
    assert os.listdir() == ["out"]


def test_a_reserved_cluster_is_its_callers_across_a_restart(shared, owner):
    mine, theirs = (Transport.find(token=shared.tokens[name]) for name in ("owner", "stranger"))
    cluster = reserve(mine)
    lines = [api.ClusterLine(cluster, {"JobStatus": 5}), api.JobsLine([{}]), api.EndLine()]
    body, route = b"\n".join(map(encode, lines)), "/submissions/the-same-id?spool"
    inputs = b"".join(stream.to_chunks([stream.Folder(f"{cluster}/work", 0o755)]))
    Path("input").write_text("kept\n" * 2**20)
    waiting = submit(
        owner,
        "shell = head -1 input\ntransfer_input_files = input\noutput = out\nhold = true\nqueue",
    )
    mine.exchange("PUT", "/spool/uploads/the-same-id", inputs)

    shared.server.kill()
    shared.start_server()

    for request in ((route, body), ("/spool/uploads/the-same-id", inputs)):
        with pytest.raises(PoolError, match="not reserved"):
            theirs.exchange("PUT", *request)
    with pytest.raises(PoolError, match="cannot reach the files"):
        mine.exchange("PUT", "/submissions/the-same-id", body)
    assert json.loads(mine.exchange("PUT", route, body)) == {"needs_inputs": True}
    mine.exchange("PUT", "/spool/uploads/the-same-id", inputs)
    assert mine.exchange("PUT", route, body) == mine.exchange("PUT", route, body) == b"{}"
    assert [ad["Owner"] for ad in owner.query(cluster)] == ["owner"]
    with pytest.raises(PoolError, match="not reserved"):
        theirs.exchange("PUT", route, body)
    Path("input").write_bytes(bytes(4 * 2**20))
    with pytest.raises(PoolError, match="MAX_SPOOL_MB_PER_USER"):
        owner.submit(text="shell = true\ninput = input\nqueue")
    shared.wait_for(shared.workers[0])
    owner.act("release", waiting)
    finish(owner, waiting)
    owner.fetch(waiting)
    assert Path("out").read_text() == "kept\n"


def test_limits_name_themselves_and_queue_nothing(shared, owner):
    submit(owner, f"{NEVER}queue 15")
    Path("large").write_bytes(b"." * 9 * 2**20)
    for text, knob in [
        ("queue 6", "would exceed MAX_JOBS_PER_OWNER"),
        ("queue 5000000", "would exceed MAX_JOBS_PER_OWNER"),
        ("transfer_input_files = large\nqueue", "MAX_SPOOL_MB_PER_USER"),
        (f"arguments = {'x' * 2**20}\nexecutable = /bin/true\nshell =\nqueue", "MAX_JOB_AD_KB"),
    ]:
        with pytest.raises(PoolError, match=knob):
            owner.submit(text=NEVER + text)
    assert len(list(owner.query())) == 15
    submit(kuntur.connect(token=shared.tokens["stranger"]), f"{NEVER}queue 6")
    with configured(shared, "MAX_SUBMISSION_MB=1"), pytest.raises(PoolError, match="SUBMISSION_MB"):
        owner.submit(text=f'{NEVER}+Note = "$(Process){"x" * 2**19}"\nqueue 4')


def test_outputs_past_the_quota_hold_the_job(owner):
    cluster = submit(owner, "shell = head -c 9M /dev/zero >large\nqueue")
    assert finish(owner, cluster).held == 1
    assert "MAX_SPOOL_MB_PER_USER" in next(owner.query(cluster))["HoldReason"]


def test_spools_go_once_fetched_expired_or_abandoned(shared, owner):
    fetched, forgotten = (submit(owner, "shell = echo text\noutput = out\nqueue") for _ in "ab")
    finish(owner, [fetched, forgotten])
    mine, uploads = Transport.find(token=shared.tokens["owner"]), spool_of(shared) / "uploads"
    cluster = reserve(mine)
    inputs = b"".join(stream.to_chunks([stream.File(f"{cluster}/in", 0o644), b"data", b""]))
    with pytest.raises(PoolError, match="cut short"):
        mine.exchange("PUT", "/spool/uploads/broken-off", inputs[:-5])
    assert not os.listdir(uploads)
    mine.exchange("PUT", "/spool/uploads/never-submitted", inputs)
    assert os.listdir(uploads)
    owner.fetch(fetched)
    with configured(shared, "SPOOL_RETENTION_AFTER_FETCH=0", "SPOOL_UPLOAD_TIMEOUT=1"):
        until(lambda: not (spool_of(shared) / str(fetched)).exists(), "the fetched spool to go")
        until(lambda: not os.listdir(uploads), "the upload to go")
    assert (spool_of(shared) / str(forgotten)).exists()
    with configured(shared, "SPOOL_RETENTION=0"):
        until(lambda: not (spool_of(shared) / str(forgotten)).exists(), "the spool to expire")
    assert owner.fetch([forgotten, 9999]).absent == {str(forgotten): "deleted", "9999": "unknown"}


def test_run_with_a_token_feels_local(shared, two_users):
    user = two_users[0]
    work = user.new_folder()
    user.write(work / "in", "words\n")
    user.write(work / "job.sub", "shell = tr a-z A-Z\ninput = in\noutput = out\nlog = log\nqueue")
    token = {"KUNTUR_TOKEN": shared.tokens["owner"]}
    result = shared.run_as(user, "kuntur", "run", "job.sub", cwd=work, env=token)
    assert "Output is in out." in result.stdout
    assert (work / "out").read_text() == "WORDS\n"
    assert (work / "out").stat().st_uid == user.uid
    assert [number for number, _ in events(work / "log")] == ["000", "001", "005"]


def test_commands_tell_a_remote_user_what_to_do(shared, owner):
    Path("job.sub").write_text("shell = echo text\noutput = out\nqueue")

    def run(*words):
        return shared.run("kuntur", *words, env=remotely(shared)).stdout

    cluster = re.search(r"kuntur fetch (\d+)", run("submit", "job.sub"))[1]
    assert f"kuntur fetch {cluster}" in run("wait", cluster)
    assert run("tail", cluster) == "text\n"
    assert "kuntur fetch" in str(owner.why(cluster))
    assert run("fetch", cluster) == f"Fetched 1 job: {cluster}.0.\nOutput is in out.\n"
    assert "kuntur fetch" not in str(owner.why(cluster))


@pytest.mark.parametrize(
    ("lines", "said", "unsaid"),
    [
        ("shell = cat data", "transfer_input_files = NAME", "Fix the cause"),
        ("shell = ./helper", "transfer_input_files = NAME", "getenv"),
        ("shell = env helper", "getenv = PATH", "transfer_input_files = NAME"),
        ("shell = cat /etc/shadow", "under another account", "Fix the cause"),
        ("shell = false\ntransfer_output_files = a", "as they were submitted", "sandbox"),
        ("shell = touch a; chmod 0 a", "that it can read itself", "Make the folder"),
    ],
)
def test_why_knows_that_the_files_travelled(two_users, owner, lines, said, unsaid):
    cluster = submit(owner, f"{lines}\nerror = err\nqueue")
    finish(owner, cluster)
    advice = str(owner.why(cluster)[0].advice)
    assert said in advice
    assert unsaid not in advice


def test_output_to_dev_stdout_joins_what_the_fetch_prints(owner, capfd):
    cluster = submit(owner, "shell = echo text\noutput = /dev/stdout\nqueue")
    finish(owner, cluster)
    os.write(1, b"earlier\n")
    assert owner.fetch(cluster).problems == []
    assert capfd.readouterr().out == "earlier\ntext\n"


def test_a_fetch_keeps_to_the_umask_and_opens_no_private_file(owner):
    Path("private").touch(0o600)
    cluster = submit(owner, "shell = touch private new\nqueue")
    finish(owner, cluster)
    earlier = os.umask(0o027)
    try:
        owner.fetch(cluster)
    finally:
        os.umask(earlier)
    assert [os.stat(name).st_mode & 0o777 for name in ("private", "new")] == [0o600, 0o640]


def test_a_condor_script_works_with_a_token_and_with_spool(shared, owner):
    Path("job.sub").write_text("shell = echo $(Cluster)\noutput = out\nlog = log\nqueue")

    def run(*words):
        return shared.run(*words, env=remotely(shared)).stdout

    shared.run("kuntur", "shims", shared.shims)
    plain = run("condor_submit", "-terse", "job.sub").partition(".")[0]
    assert run("condor_wait", "-wait", "60", "log") == "All jobs done.\n"
    assert Path("out").read_text() == f"{plain}\n"

    kept = run("condor_submit", "-spool", "-terse", "job.sub").partition(".")[0]
    assert run("condor_wait", "-wait", "60", "log") == "All jobs done.\n"
    assert next(owner.query(kept))["JobStatus"] == 4
    assert Path("out").read_text() == f"{plain}\n"
    assert run("condor_transfer_data", kept) == "Fetching data files...\n"
    assert Path("out").read_text() == f"{kept}\n"
    assert not list(owner.query(kept))


def test_a_stream_comes_home_through_a_restart_and_to_its_end(shared, folder, open_folder):
    gates = open_folder / "gates"
    gates.mkdir(0o755)
    wait = f"until [ -e {gates}/$n ]; do sleep 0.05; done"
    program("job.sh", f"for n in 1 2; do echo line $n; {wait}; done; echo last")
    Path("out").write_text("from an earlier run\n")
    cluster = shared.submit("executable = job.sh\noutput = out\nstream_output = true\nqueue")
    until(lambda: Path("out").read_text() == "line 1\n", "the first line")
    with open("out") as reader:
        assert reader.read() == "line 1\n"
        shared.server.kill()
        (gates / "1").touch()
        shared.start_server()
        until(lambda: Path("out").read_text() == "line 1\nline 2\n", "the second line")
        (gates / "2").touch()
        assert shared.finish(cluster)["ExitCode"] == 0
        assert Path("out").read_text() == "line 1\nline 2\nlast\n"
        until(lambda: os.fstat(reader.fileno()).st_size > 14, "the reader's copy to end")
        assert reader.read() == "line 2\nlast\n"


def test_a_server_that_is_not_root_spools_for_its_machines_users(new_shared_pool, two_users):
    keeper, user = two_users
    pool = new_shared_pool(user=keeper)
    work = user.new_folder()
    user.write(work / "job.sub", "shell = echo text\noutput = out\nqueue")
    command = [user.bin / "kuntur", "run", "job.sub"]
    environ = pool.environ | {"HOME": str(user.home)}
    said = user.write(work / "said", "")
    with (
        said.open("w") as output,
        subprocess.Popen(
            command, cwd=work, env=environ, stdout=output, stderr=output, **user.popen_options()
        ) as run,
    ):
        try:
            until(lambda: "Waiting:" in said.read_text() or run.poll() is not None, "a word")
            assert run.poll() is None, said.read_text()
            pool.server.kill()
            until(lambda: "is not running" in said.read_text(), "word of the server")
            pool.start_server()
            pool.add_worker()
            assert run.wait(60) == 0, said.read_text()
        finally:
            run.kill()
    assert (work / "out").read_text() == "text\n"


def test_a_personal_pool_spools_on_request_even_a_stream(pool):
    text = "shell = echo text\noutput = out\nstream_output = true\nqueue"
    submission = pool.api.submit(text=text, spool=True)
    assert finish(pool.api, submission).succeeded == 1
    assert not Path("out").exists()
    assert pool.api.fetch(submission).files == [os.path.abspath("out")]
    assert Path("out").read_text() == "text\n"


def test_a_full_disk_under_the_spool_is_said_and_passes(open_folder, new_shared_pool):
    with small_disk(open_folder / "spool-disk", 8192) as disk:
        pool = new_shared_pool(f"SPOOL={disk}/spool")
        owner = kuntur.connect(token=pool.token("owner"))
        Path("input").write_bytes(bytes(16 * 2**20))
        text = "shell = true\ntransfer_input_files = input\nqueue"
        with pytest.raises(PoolError, match="cannot spool the inputs: No space left"):
            owner.submit(text=text)
        # As when the disk fills while they come.
        mine = owner._transport
        cluster = reserve(mine)
        items = [stream.File(f"{cluster}/in", 0o644), *[bytes(2**20)] * 16, b""]
        with pytest.raises(PoolError, match="No space left"):
            mine.exchange("PUT", "/spool/uploads/too-large", b"".join(stream.to_chunks(items)))
        assert not os.listdir(disk / "spool/files/uploads")
        assert not list(owner.query())
        Path("input").write_bytes(b"small")
        assert owner.submit(text=text).spooled
        pool.close()
