"""A client of the gateway has its account's rights and limits, and no others."""

import os
import stat

import pytest
from support.bindings import Client
from support.pools import PersonalPool

from kuntur.cedar.handshake import owner_of_proof


def test_a_user_cannot_touch_anothers_jobs_or_read_their_secrets(shared, two_users):
    owner, stranger = (Client(shared, user=user) for user in two_users)
    (cluster,) = owner.run('say(schedd.submit(job(hold="true", environment="KEY=x")).cluster())')

    ad, denied, *errors = stranger.run(f"""
        say(dict(schedd.query()[0]))
        remove = htcondor.JobAction.Remove
        choices = ["{cluster}.0"], "true"
        say([schedd.act(remove, jobs)["TotalPermissionDenied"] for jobs in choices])
        say(error_of(schedd.edit, ["{cluster}.0"], "Cmd", '"/bin/false"'))
        say(error_of(schedd.submit, job(**{{"+Owner": '"{owner.user.name}"'}})))
    """)

    assert ad["Owner"] == owner.user.name and "KEY" not in str(ad)
    assert denied == [1, 1]
    assert "permission denied" in errors[0].lower() and "cannot submit jobs whose" in errors[1]
    (kept,) = shared.api.query()
    assert (kept["JobStatus"], kept["Cmd"]) == (5, "/bin/echo")
    assert Client(shared).run('say(schedd.act(htcondor.JobAction.Remove, "true")["TotalSuccess"])')
    assert list(shared.api.query()) == []


def test_a_ready_made_ad_cannot_claim_another_user_or_roots_files(shared, two_users, tmp_path):
    client = Client(shared, user=two_users[0])
    forged = {"+User": '"root@pool.test"', "+OsUser": '"root"', "+UserLog": f'"{tmp_path}/log"'}

    client.run(f'say(error_of(schedd.submit, job(requirements="false", **{forged})))')

    for ad in shared.api.query():
        assert ad["User"] == f"{client.user.name}@pool.test" and ad.get("OsUser") != "root"
    assert not (tmp_path / "log").exists()


def test_the_pools_limits_hold(shared, two_users):
    errors = Client(shared, user=two_users[0]).run("""
        say(error_of(schedd.submit, job(), count=3001))
        say(error_of(schedd.submit, job(max_idle="1"), count=10**9))
        say(error_of(schedd.submit, job(arguments="$(Process)" + "x" * 2**13), count=1000))
    """)

    knobs = ["MAX_JOBS_PER_SUBMISSION", "MAX_JOBS_PER_SUBMISSION", "MAX_SUBMISSION_MB"]
    assert all(knob in error for knob, error in zip(knobs, errors, strict=True)), errors
    assert list(shared.api.query()) == []


def test_roots_configuration_serves_every_user_within_the_pools_lists(new_shared_pool, two_users):
    reader = two_users[1]
    pool = new_shared_pool("UID_DOMAIN=pool.test", f"DENY_WRITE={reader.name}@pool.test")
    roots = {"CONDOR_CONFIG": Client(pool).config}

    listed, error = Client(pool, user=reader).run(
        "say(schedd.query(), error_of(schedd.submit, job()))", env=roots
    )

    assert listed == [] and "needs the right WRITE" in error


@pytest.mark.usefixtures("only_sqlite")
def test_a_users_personal_pool_serves_nobody_else(two_users, folder):
    user = two_users[0]
    pool = PersonalPool(user.new_folder())
    client = Client(pool, user=user)
    try:
        assert client.run('say(schedd.submit(job(hold="true")).num_procs())') == [1]
        client.user, client._options = None, {}  # root, who can read the configuration

        (error,) = client.run("say(error_of(schedd.query))")

        assert f"the personal pool of {user.name}" in error
    finally:
        pool.run("kuntur", "down", env=client.environ, cwd="/", **user.popen_options())


@pytest.mark.parametrize("kind", ["link", "file", "open", "used", "absent"])
def test_only_a_fresh_private_folder_proves_a_user(tmp_path, kind):
    fresh, proof = tmp_path / "fresh", tmp_path / "proof"
    fresh.mkdir(stat.S_IRWXU)
    if kind == "link":
        proof.symlink_to(fresh)
    elif kind == "file":
        proof.touch(stat.S_IRWXU)
    elif kind != "absent":
        proof.mkdir(stat.S_IRWXU)
        proof.chmod(0o777) if kind == "open" else (proof / "inner").mkdir()
        if kind == "used" and proof.stat().st_nlink < 3:
            (proof / "inner").rmdir()
            proof.rmdir()  # this file system does not count the folders in a folder

    assert (owner_of_proof(str(fresh)), owner_of_proof(str(proof))) == (os.geteuid(), None)
