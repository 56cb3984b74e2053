"""Containers on a shared worker have the job's rights, and no more."""

import shutil
import subprocess

import pytest
from support.containers import MARKER, ContainerPool, Registry, find_program, make_root, make_sif
from support.job_accounts import DOMAIN, FIRST_GUEST, Submitter
from support.pools import until
from support.shared_pools import shared_pool

GUEST = "run_as_owner = false"


def _open_apptainer(folder):
    """A copy of a conda environment's, which may lie where only root can read it."""
    program = find_program("apptainer")
    prefix = program.parents[1]
    if not (prefix / "conda-meta").exists():
        return program
    if subprocess.run(["cp", "-al", prefix, folder / "apptainer"], capture_output=True).returncode:
        shutil.rmtree(folder / "apptainer", ignore_errors=True)
        shutil.copytree(prefix, folder / "apptainer", symlinks=True)
    return folder / "apptainer/bin/apptainer"


@pytest.fixture(scope="module")
def site(open_folder, two_users, tmp_path_factory):
    knobs = f"UID_DOMAIN={DOMAIN}", "FILESYSTEM_DOMAIN=disk.test"
    engine = ContainerPool(tmp_path_factory.mktemp("pod"), "podman")
    with shared_pool(open_folder, *knobs) as pool:
        pool.root = make_root(tmp_path_factory.mktemp("root"))
        pool.root.chmod(0o755)
        pool.sif = make_sif(pool.root, pool.folder / "busybox.sif")
        wanted = ("_CONDOR_DOCKER", "CONTAINERS_", "XDG_CACHE_HOME")
        variables = [f"{n}={v}" for n, v in engine.environ.items() if n.startswith(wanted)]
        variables.append(f"_CONDOR_SINGULARITY={_open_apptainer(pool.folder)}")
        pool.add_worker(*knobs, prefix=("env", *variables, "APPTAINER_DOCKER_PASSWORD=root's"))
        yield pool
        assert pool.complaints() == []


@pytest.fixture(scope="module")
def pulled(site):
    registry = Registry()
    yield registry.publish("plain", site.root)
    registry.server.shutdown()


@pytest.fixture
def owner(site, two_users):
    return Submitter(site, two_users[0])


@pytest.mark.long
def test_a_spooled_image_runs(site, folder):
    shutil.copy(site.sif, folder / "own.sif")
    (folder / "own.sif").chmod(0o600)
    (folder / "job.sub").write_text(
        "container_image = own.sif\nshell = cat /etc/marker\noutput = out\nqueue"
    )
    remote = {"KUNTUR_TOKEN": site.token("far"), "XDG_STATE_HOME": str(folder / "state")}
    site.run("kuntur", "run", "job.sub", env=site.environ | remote, timeout=60)
    assert (folder / "out").read_text() == f"{MARKER}\n"


@pytest.mark.parametrize("as_guest", [False, True])
@pytest.mark.parametrize("runtime", ["apptainer", "podman"])
def test_container_runs_as_the_jobs_account(site, owner, pulled, runtime, as_guest):
    image = (
        f"container_image = {site.sif}" if runtime == "apptainer" else f"docker_image = {pulled}"
    )
    script = "cat /etc/marker; id -u; env > made"
    marker, uid = owner.output_of(script, image, *[GUEST] * as_guest).splitlines()
    assert marker == MARKER
    assert int(uid) >= FIRST_GUEST if as_guest else int(uid) == owner.user.uid
    made = owner.folder / "made"
    assert made.stat().st_uid == owner.user.uid
    assert "root's" not in made.read_text()


def test_image_that_the_user_cannot_read_holds_the_job_at_once(site, owner, two_users):
    private = shutil.copy(site.sif, two_users[1].home / "private.sif")
    job = owner.submit("true", f'+SingularityImage = "{private}"')
    ad = site.finish(job)
    assert f"'{private}': Permission denied (errno 13)" in ad["HoldReason"]
    assert (ad["HoldReasonCode"], ad["HoldReasonSubCode"]) == (45, 13)
    assert ad["NumShadowStarts"] == 1


def test_apptainer_keeps_what_it_pulls_for_each_account_alone(site, owner, pulled):
    assert owner.output_of("cat /etc/marker", f'+SingularityImage = "docker://{pulled}"')
    folder = site.workers[0].home.path / f"execute/containers/{owner.user.uid}"
    assert list(folder.glob("images/*.sif"))
    assert (folder.stat().st_uid, folder.stat().st_mode & 0o777) == (owner.user.uid, 0o700)
    until(lambda: not list(folder.glob("apptainer/kuntur-*")), "the container's folder to go")


def test_memory_limit_holds_in_an_accounts_apptainer(site, owner):
    hog = "dd if=/dev/zero of=/dev/null bs=400M count=10000"
    ad = site.finish(owner.submit(hog, f"container_image = {site.sif}", GUEST))
    assert (ad["HoldReasonCode"], ad["HoldReasonSubCode"]) == (34, 102)


def test_a_shell_enters_an_accounts_apptainer_and_is_kept_out_of_roots_podman(site, owner, pulled):
    look = "cat /etc/marker; id -u; cat /proc/self/status"
    results = []
    for image in (f"container_image = {site.sif}", f"docker_image = {pulled}"):
        job = owner.submit("sleep 600", image)
        until(lambda job=job: site.ad(job)["JobStatus"] == 2, "the job to run")
        results.append(site.run_as(owner.user, "kuntur", "shell", job, look, check=False))
        site.api.act("remove", job, force=True)
    inside, refused = results
    assert inside.stdout.startswith(f"{MARKER}\n{owner.user.uid}\n"), inside.stderr
    assert "CapEff:\t0000000000000000" in inside.stdout
    assert (refused.returncode, refused.stdout) == (255, "")
    assert "its container (podman, image" in refused.stderr
