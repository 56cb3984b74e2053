"""Actions on a whole queue or a user's jobs, which scenarios cannot take in a pool they share."""

WAITING = "executable = /bin/true\nrequirements = false\nqueue 2\n"


def values(pool, name):
    return [ad.evaluate(name) for ad in pool.api.query()]


def test_all_and_an_owner_reach_every_cluster(pool):
    owner = pool.ad(pool.submit(WAITING))["Owner"]
    pool.submit(WAITING)

    assert pool.run("condor_hold", "-all").stdout == "All jobs have been held\n"
    assert values(pool, "JobStatus") == [5] * 4
    released = pool.run("condor_release", owner).stdout
    assert released == f'All jobs of user "{owner}" have been released\n'
    assert values(pool, "JobStatus") == [1] * 4
    edited = pool.run("condor_qedit", "-all", "Level=3").stdout
    assert edited == 'Set attribute "Level" for 4 matching jobs.\n'
    assert pool.run("condor_rm", "--all").stdout == "All jobs have been marked for removal\n"
    assert values(pool, "JobStatus") == []


def test_removing_all_of_an_empty_queue_succeeds(pool):
    result = pool.run("condor_rm", "-all")

    assert (result.stdout, result.stderr) == ("", "condor_rm:0:There are no jobs in the queue\n")


def test_qedit_changes_only_jobs_that_meet_all_its_restrictions(pool):
    cluster = pool.submit(WAITING + "+Level = 0\nqueue\n")
    chosen = ["-jobids", f"{cluster}.0,{cluster}.2"]

    pool.run("condor_qedit", *chosen, "-constraint", "ProcId > 0", "Level", "-1")
    other = pool.run("condor_qedit", *chosen, "-owner", "another", "Level", "9", check=False)

    assert other.returncode == 1
    assert pool.run("condor_q", "-af", "Level").stdout.split() == ["undefined", "undefined", "-1"]


def test_an_edit_that_the_pool_refuses_sets_nothing(pool):
    cluster = pool.submit(WAITING)

    result = pool.run("condor_qedit", cluster, "Level", "1", "GlobalJobId", '"x"', check=False)

    assert (result.returncode, result.stdout) == (1, "")
    assert "GlobalJobId" in result.stderr
    assert all("Level" not in ad for ad in pool.api.query())


def test_rm_held_spares_the_other_jobs_and_totals_count_each_result(pool):
    cluster = pool.submit(WAITING)

    held = pool.run("condor_hold", "-totals", f"{cluster}.1", f"{cluster}.7").stdout
    removed = pool.run("condor_rm", "-held", cluster)

    assert held.startswith("1 Succeeded, 0 Failed, 1 Not Found, 0 Bad Status, 0 Already Done")
    assert "marked for removal" in removed.stdout
    assert values(pool, "ProcId") == [0]


def test_qedit_takes_its_edits_from_an_ad(pool):
    cluster = pool.submit(WAITING)

    pool.run("condor_qedit", cluster, "-edits", "-", input="Level = 3\r\nNext = Level + 1\r\n")

    assert values(pool, "Next") == [4, 4]
