"""One user's jobs, as another finds them."""

import base64
import json

import pytest
from support.pools import until
from support.raw_requests import ask, issue
from support.shared_pools import shared_pool

import kuntur
from kuntur.classad import parse

SECRET = "hunter2"
# It fails, and its policy then puts its environment into its hold reason.
TELLING = f"""
executable = /bin/sh
transfer_executable = false
arguments = "-c 'echo $KEY; echo $KEY >&2; exit 3'"
environment = "KEY={SECRET}"
output = out
error = err
+Copy = Environment
+Project = "visible"
job_ad_information_attrs = Environment
log = log
"""
HELD = "executable = /bin/true\ntransfer_executable = false\nhold = true\n"


class Scene:
    def __init__(self, pool, owner, stranger):
        self.pool, self.owner, self.stranger = pool, owner, stranger
        self.token = issue(pool, stranger.name)
        self.strangers = kuntur.connect(token=self.token)
        self.owners = kuntur.connect(token=issue(pool, owner.name))
        descriptions = [
            f"{TELLING}queue",
            f"{TELLING}on_exit_hold = true\non_exit_hold_reason = Environment\nqueue",
            f"{TELLING}requirements = TARGET.Machine == Environment\nqueue",
            f"{TELLING}arguments = \"-c 'echo $KEY; sleep 600'\"\nqueue",
        ]
        script = "import kuntur, sys\nfor text in sys.argv[1:]:\n"
        script += "    print(*kuntur.connect().submit(text=text).clusters)"
        made = pool.run_as(owner, "python", "-c", script, *descriptions, cwd=owner.new_folder())
        self.jobs = self.failed, self.held, self.idle, self.running = made.stdout.split()
        assert pool.api.wait(self.jobs[:3], timeout=60).settled
        until(lambda: pool.ad(self.running)["JobStatus"] == 2, "the job to start")

    def run(self, *command, user=None):
        user = user or self.stranger
        if command[0].startswith("condor_"):
            launch = (
                "import sys; from kuntur.cli.condor.launch import launch; launch(sys.argv.pop(1))"
            )
            command = "python", "-c", launch, *command
        return self.pool.run_as(user, *command, check=False)


@pytest.fixture(scope="module")
def scene(open_folder, two_users):
    knobs = "UID_DOMAIN=pool.test", "PROTECTED_JOB_ATTRS=Grant", "IMMUTABLE_JOB_ATTRS=Site"
    with shared_pool(open_folder, *knobs) as pool:
        pool.add_worker("UID_DOMAIN=pool.test")
        yield Scene(pool, *two_users)
        pool.api.act("remove", constraint="true", force=True)


@pytest.fixture
def own_job(scene, folder):
    """A held job of the stranger's."""
    (cluster,) = scene.strangers.submit(text=f"{HELD}queue").clusters
    yield cluster
    scene.pool.api.act("remove", cluster, force=True)


@pytest.mark.parametrize("action", ["hold", "release", "remove", "suspend", "continue", "vacate"])
def test_acting_on_anothers_job_is_refused_with_its_owners_name(scene, action):
    for target in (scene.running, f"{scene.running}.0"):
        with pytest.raises(kuntur.PoolError, match=f"it belongs to {scene.owner.name}@pool.test"):
            scene.strangers.act(action, target)
    assert scene.strangers.act(action, constraint="true") == kuntur.Outcome()
    assert scene.pool.ad(scene.running)["JobStatus"] == 2


def test_a_constraint_chooses_only_ones_own(scene, own_job):
    assert scene.strangers.edit(None, {"Note": 1}, constraint="true").changed == 1
    assert "Note" not in scene.pool.ad(scene.held)
    assert scene.run("kuntur", "rm", "--all").stdout == "Removed 1 job.\n"
    assert scene.pool.ad(scene.held)["JobStatus"] == 5


def test_the_condor_commands_refuse_in_htcondors_words(scene, own_job):
    job = f"{scene.held}.0"
    mixed = scene.run("condor_rm", job, f"{own_job}.0")
    assert (mixed.returncode, mixed.stdout) == (0, f"Job {own_job}.0 marked for removal\n")
    assert mixed.stderr.startswith(f"Permission denied to remove job {job}\n")
    alone = scene.run("condor_release", job)
    assert alone.returncode == 1 and scene.owner.name in alone.stderr
    assert alone.stderr.startswith(f"\nPermission denied to release job {job}\n")
    edit = scene.run("condor_qedit", job, "Foo", "1")
    assert edit.returncode == 1 and scene.owner.name in edit.stderr
    assert edit.stderr.startswith(
        f'Failed to set attribute "Foo" for job {job}.\nQueue transaction failed.'
    )


def test_the_condor_commands_neither_read_anothers_output_nor_administer(scene):
    machine = scene.pool.api.slots()[0]["Name"]
    for *command, cause in (
        ("condor_tail", scene.running, scene.owner.name),
        ("condor_userprio", "-setfactor", f"{scene.stranger.name}@pool.test", "1", "ADMINISTRATOR"),
        ("condor_drain", machine, "ADMINISTRATOR"),
        ("condor_reconfig", "ADMINISTRATOR"),
    ):
        result = scene.run(*command)
        assert (result.returncode, result.stdout) == (1, ""), command
        assert cause in result.stderr


def test_listings_show_ones_own_jobs_unless_asked_for_all(scene, own_job):
    listing = scene.run("condor_q").stdout
    assert scene.owner.name not in listing
    assert f"Total for {scene.stranger.name}: 1 jobs" in listing
    assert "Total for all users: 4 jobs" in listing
    assert scene.owner.name not in scene.run("kuntur", "q").stdout
    everyones = scene.run("kuntur", "q", "--all-users").stdout
    assert "OWNER" in everyones and scene.owner.name in everyones and SECRET not in everyones


def test_no_route_tells_a_stranger_the_environment_or_the_output(scene):
    owners_token = issue(scene.pool, scene.owner.name)
    peek = {"job": f"{scene.running}.0", "stream": "stdout", "offset": 0, "max_bytes": 99}
    questions = [
        ("POST", "jobs/search", {}),
        ("POST", "jobs/search", {"attributes": ["Copy"]}),
        ("POST", "jobs/search", {"attributes": ["HoldReason"]}),
        ("POST", "history/search", {}),
        ("POST", "jobs/wait", {"jobs": [scene.idle]}),
        ("POST", "events/search", {}),
        ("POST", "events/search", {"jobs": [scene.failed]}),
        ("GET", f"jobs/{scene.failed}.0/tickets", None),
        ("POST", "jobs/why", {}),
        *(("POST", "jobs/why", {"jobs": [job]}) for job in scene.jobs[:3]),
    ]
    for question in questions:
        assert SECRET in ask(scene.pool, owners_token, *question)[1], question
        assert SECRET not in ask(scene.pool, scene.token, *question)[1], question
    assert ask(scene.pool, owners_token, "POST", "jobs/output", peek)[0] == 200
    assert ask(scene.pool, scene.token, "POST", "jobs/output", peek)[0] == 403
    assert SECRET not in ask(scene.pool, scene.token, "GET", "slots")[1]
    tail = scene.run("kuntur", "tail", scene.failed)
    assert (tail.returncode, tail.stdout) == (1, "") and "permission denied" in tail.stderr


def test_only_its_owners_page_reads_the_file_that_a_job_left_at_home(scene):
    def page_token(user):
        return scene.run("kuntur", "web", user=user).stdout.strip().partition("#token=")[2]

    def read(token):
        return ask(scene.pool, token, "GET", f"jobs/{scene.failed}.0/output")

    roots = scene.pool.run("kuntur", "web", "--no-browser").stdout.strip().partition("#token=")[2]

    assert base64.b64decode(json.loads(read(page_token(scene.owner))[1])["data"]).strip() == (
        SECRET.encode()
    )
    for token in (page_token(scene.stranger), roots, issue(scene.pool, scene.owner.name)):
        assert read(token)[0] == 403


@pytest.mark.parametrize(
    "guess", ["Environment", "eNVIRONMENT", "Copy", 'eval(toLower("Environment"))', "HoldReason"]
)
def test_a_constraint_is_no_oracle(scene, guess):
    constraint = f'regexp("{SECRET}", {guess})'
    assert list(scene.owners.query(constraint=constraint))
    assert not list(scene.strangers.query(constraint=constraint))
    assert not list(scene.strangers.history(constraint=constraint))


def test_ordinary_attributes_stay_visible(scene):
    ad = next(scene.strangers.query(scene.running))
    assert (ad["Owner"], ad["Project"], ad["JobStatus"]) == (scene.owner.name, "visible", 2)
    (explanation,) = scene.strangers.why(scene.failed)
    assert "exit code 3" in explanation.cause


@pytest.mark.parametrize(
    "name", ["OWNER", "user", "IsSpooled", "numjobstarts", "QDate", "AuthTokenId", "grant", "Site"]
)
def test_protected_attributes_cannot_be_edited(scene, own_job, name):
    with pytest.raises(kuntur.PoolError, match=f'Update of \\w+ attribute "{name}" is not allowed'):
        scene.strangers.edit(own_job, {"Note": 1, name: 7})
    assert "Note" not in scene.pool.ad(own_job)


def test_a_submit_cannot_fake_its_owner_or_its_usage(scene, folder):
    for line in (
        "+remotewallclocktime = -1e9",
        "+NumHolds = $(Process)",
        '+AuthTokenSubject = "x"',
    ):
        with pytest.raises(kuntur.KunturError, match="a submit may not set"):
            scene.strangers.submit(text=f"{HELD}{line}\nqueue 2")
    script = """
import json
from kuntur.client.transport import Transport
server = Transport.find()
cluster = json.loads(server.exchange("POST", "/clusters", b""))["cluster"]
claims = {"owner": "root", "USER": "root@pool.test", "qdate": 1}
lines = [
    {"type": "cluster", "id": cluster, "ad": {"JobStatus": 5, "JobUniverse": 5} | claims},
    {"type": "jobs", "ads": [claims]},
    {"type": "end"},
]
body = "".join(json.dumps(line) + "\\n" for line in lines)
server.exchange("PUT", "/submissions/claiming-much", body.encode())
print(cluster)
"""
    reserved = int(scene.pool.run_as(scene.stranger, "python", "-c", script).stdout)
    ad = scene.pool.ad(reserved)
    scene.strangers.act("remove", reserved, force=True)
    assert (ad["Owner"], ad["User"]) == (scene.stranger.name, f"{scene.stranger.name}@pool.test")
    assert ad["QDate"] > 1


def test_an_administrator_changes_any_job_but_edits_none_of_roots(scene, own_job):
    administrator = kuntur.connect(token=issue(scene.pool, "admin", "ADMINISTRATOR"))
    roots = scene.pool.submit(f"{HELD}queue")
    assert administrator.edit(own_job, {"Grant": 1, "NumHolds": 0}).changed == 1
    with pytest.raises(kuntur.PoolError, match="it is root's"):
        administrator.edit(roots, {"UserLog": "elsewhere"})
    chosen = f"ClusterId == {roots}"
    assert administrator.edit(None, {"UserLog": parse("Iwd")}, constraint=chosen).changed == 0
    assert administrator.act("remove", roots).changed == 1


def test_a_super_user_is_an_administrator_until_the_knob_changes(scene):
    job = f"{scene.idle}.0"
    scene.pool.server.configure(f"QUEUE_SUPER_USERS={scene.stranger.name}")
    try:
        scene.pool.run("kuntur", "reconfig")
        assert scene.run("condor_qedit", job, "Grant", "1").returncode == 0
    finally:
        scene.pool.server.configure("QUEUE_SUPER_USERS=")
        scene.pool.run("kuntur", "reconfig")
    assert scene.run("condor_qedit", job, "Grant", "2").returncode == 1
    assert scene.pool.ad(job)["Grant"] == 1
