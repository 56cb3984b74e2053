"""The commands that concern a whole pool, which scenarios cannot run in one that they share."""

import re

import pytest
from support.pools import until

SLEEPER = "executable = /bin/sleep\narguments = 600\n"


def start(pool, settings=""):
    cluster = pool.submit(f"{SLEEPER}{settings}\nqueue")
    until(lambda: pool.ad(cluster)["JobStatus"] == 2, "the job to start")
    return pool.ad(cluster)


def says(pool, *command):
    return pool.run(*command).stdout.strip()


def test_userprio_shows_who_uses_which_slots(own_pool):
    own_pool.up("NUM_CPUS=4")
    job = start(own_pool, "request_cpus = 3")
    user = job["User"]

    stamp, _, heading, _, row, _, footer = says(own_pool, "condor_userprio").splitlines()
    values = says(own_pool, "condor_userprio", job["Owner"], "-af", "Name", "WeightedResourcesUsed")
    slots = says(own_pool, "condor_userprio", "-getreslist", user).splitlines()

    assert stamp.startswith("Last Priority Update: ")
    assert heading.split()[:6] == ["User", "Name", "Priority", "Factor", "In", "Use"]
    name, priority, factor, cores, _, since = row.split()
    assert (name, factor, cores, since) == (user, "1000.00", "3", "<now>")
    assert 500 <= float(priority) < 510
    assert footer.split()[:5] == ["Number", "of", "users:", "1", "3"]
    assert values == f"{user} 3.0"
    assert (slots[2].split()[0], slots[-1]) == (job["RemoteHost"], "Number of Resources Used: 1")


def test_userprio_changes_a_user_and_forgets_her(own_pool):
    ana = "ana@example.org"

    def record():
        names = ("Priority", "PriorityFactor", "Floor", "Ceiling")
        return says(own_pool, "condor_userprio", ana, "-af", *names).split()

    for flag, value, message in (
        ("-setfactor", "20", f"The priority factor of {ana} was set to 20.000000"),
        ("--setprio", "3", f"The priority of {ana} was set to 3.000000"),
        ("-setfloor", "2", f"The floor of {ana} was set to 2"),
        ("-setceil", "8", f"The ceiling of {ana} was set to 8"),
    ):
        assert says(own_pool, "condor_userprio", flag, ana, value) == message
    assert list(map(float, record())) == pytest.approx([60, 20, 2, 8], rel=0.01)
    assert ana not in says(own_pool, "condor_userprio")
    assert ana in says(own_pool, "condor_userprio", "-allusers")

    own_pool.run("condor_userprio", "-resetusage", ana, "-setceiling", ana, "-1")
    assert record() == ["10.0", "20.0", "2", "-1"]
    own_pool.run("condor_userprio", "-delete", ana)
    assert record() == []


def test_drain_empties_a_machine_until_it_is_cancelled(own_pool):
    job = start(own_pool)
    cluster, machine = job["ClusterId"], job["RemoteHost"].partition("@")[2]

    def slot():
        return says(own_pool, "condor_status", "-limit", "1", "-af", "Draining", "DrainReason")

    unfit = own_pool.run("condor_drain", "-check", "Cpus > 9999", machine, check=False)
    assert (unfit.returncode, slot()) == (1, "undefined undefined")
    assert "Cpus > 9999 is not true" in unfit.stderr

    sent = says(own_pool, "condor_drain", "-fast", "-reason", "a reboot", machine)
    assert re.match(rf"Sent request to drain the startd <.*> with {re.escape(machine)}\.", sent)
    until(lambda: own_pool.ad(cluster)["JobStatus"] == 1, "the job to be evicted")
    until(lambda: slot() == "true a reboot", "the slot to say why")
    again = own_pool.run("condor_drain", machine, check=False)
    assert again.returncode == 1 and "Draining already in progress." in again.stderr

    cancelled = says(own_pool, "condor_drain", "-cancel", machine)
    assert cancelled == f"Sent request to cancel draining on {machine}"
    until(lambda: own_pool.ad(cluster)["NumJobStarts"] == 2, "the job to start again")
    assert slot() == "undefined undefined"


@pytest.mark.parametrize("words", ["", "a b", "-cancel -reason why a", "-start true a"])
def test_drain_exits_2_for_a_faulty_command_line(no_pool, words):
    result = no_pool.run("condor_drain", *words.split(), check=False)

    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith("ERROR: ")


def test_reconfig_applies_an_edited_file_and_refuses_a_broken_one(own_pool, folder):
    config = folder / "site.conf"
    own_pool.environ["KUNTUR_CONFIG"] = str(config)
    config.write_text("START = false\n")
    cluster = own_pool.run("condor_submit", "-terse", input=f"{SLEEPER}queue").stdout.split()[0]
    assert own_pool.ad(cluster)["JobStatus"] == 1

    config.write_text("START = (true\n")
    refused = own_pool.run("condor_reconfig", check=False)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert f"{config}:1" in refused.stderr

    config.write_text("START = true\n")
    assert says(own_pool, "condor_reconfig") == 'Sent "Reconfig" command to local master'
    until(lambda: own_pool.ad(cluster)["JobStatus"] == 2, "the job to start")


def test_reconfig_and_reschedule_name_whom_they_reached(pool):
    host = pool.api.slots()[0]["Machine"]

    for command, answer in (
        (["condor_reschedule"], '"Reschedule" command to local schedd'),
        (["condor_reschedule", "-all"], f'"Reschedule" command to schedd {host}'),
        (["condor_reconfig", "-schedd"], '"Reconfig" command to local schedd'),
        (["condor_reconfig", "-all", "-startd"], f'"Reconfig" command to startd {host}'),
        (["condor_reconfig", "-name", host], f'"Reconfig" command to master {host}'),
    ):
        assert says(pool, *command) == f"Sent {answer}"


@pytest.mark.parametrize("command", ["condor_drain", "condor_reconfig", "condor_reschedule"])
def test_a_host_that_is_not_in_the_pool_is_refused(pool, command):
    result = pool.run(command, "stranger.invalid", check=False)

    assert (result.returncode, result.stdout) == (1, "")
    assert "stranger.invalid" in result.stderr


def test_version_has_htcondors_shape_and_needs_no_pool(no_pool):
    printed = says(no_pool, "condor_version")

    shape = r"\$CondorVersion: 25\.\d+\.\d+ .+ \$\n\$CondorPlatform: (\w+)-(\w+) \$"
    arch, opsys = re.fullmatch(shape, printed).groups()
    assert says(no_pool, "condor_version", "-arch") == arch
    assert says(no_pool, "condor_version", "-opsys") == opsys
    assert says(no_pool, "condor_q", "-version") == printed
