"""Static slots, custom resources and GPUs on a real machine. Its `nvidia-smi` is a stand-in."""

from pathlib import Path

import pytest
from machine.observing import activities
from support import nvidia
from support.pools import until
from support.probes import Gate, run_script, submit_script, wait_until_running

T4, A100, OTHER_A100 = nvidia.T4["uuid"], nvidia.A100["uuid"], nvidia.OTHER_A100["uuid"]
NOTE_GPUS = 'echo "${CUDA_VISIBLE_DEVICES-unset}" >> seen'


def seen():
    return Path("seen").read_text().splitlines()


def test_a_static_slot_goes_whole_to_one_job(machine):
    pool = machine("use FEATURE : StaticSlots(1, 2)")
    gate = Gate()

    job = submit_script(
        pool, f"echo $_CONDOR_SLOT $OMP_NUM_THREADS >> seen\n{gate.script}", count=3
    )

    wait_until_running(pool, job, 2)
    gate.wait_for(2)
    assert sorted(seen()) == ["slot1 2", "slot2 2"]
    assert activities(pool) == {"slot1": "Claimed/Busy", "slot2": "Claimed/Busy"}
    assert pool.api.wait(job, timeout=0).idle == 1
    gate.open()
    assert pool.api.wait(job, timeout=60).succeeded == 3
    assert pool.api.wait(submit_script(pool, "true", "request_cpus = 3"), timeout=20).unmatchable


def test_each_slot_type_has_its_own_start(machine):
    pool = machine(
        "use FEATURE : StaticSlots(1, 1, 1/4)",
        "use FEATURE : PartitionableSlot(2, auto)",
        "SLOT_TYPE_1_START = TARGET.Short =?= true",
        "SLOT_TYPE_2_START = TARGET.Short =!= true",
    )

    assert run_script(pool, "true", "+Short = true")["LastRemoteHost"].startswith("slot1@")
    assert run_script(pool, "true")["LastRemoteHost"].startswith("slot2_")


def test_a_new_layout_leaves_running_jobs_alone_and_books_nothing_twice(machine):
    pool = machine()
    old, new = Gate("old"), Gate("new")
    first = submit_script(pool, f"{NOTE_GPUS}\n{old.script}", "request_gpus = 3", name="old.sh")
    old.wait_for()

    machine("use FEATURE : StaticSlots(1, 3)")
    second = submit_script(pool, new.script, "request_gpus = 1", count=3, name="new.sh")

    progress = pool.api.wait(second, timeout=1.5)
    assert (progress.idle, progress.unmatchable, new.arrivals()) == (3, 0, [])
    old.open()
    new.wait_for(3)
    assert pool.finish(first)["NumJobStarts"] == 1


def test_kuntur_up_refuses_slots_that_do_not_fit(machine):
    pool = machine()

    result = pool.run("kuntur", "up", "SLOT_TYPE_1=cpus=3", "NUM_SLOTS_TYPE_1=2", check=False)

    assert result.returncode == 1
    assert "need 6 cores, and the machine has 4" in " ".join(result.stderr.split())
    assert list(activities(pool)) == ["slot1"]


def test_a_custom_resource_limits_how_many_jobs_run(machine):
    pool = machine("MACHINE_RESOURCE_Licences = 5")
    gate = Gate()

    job = submit_script(pool, gate.script, "request_licences = 2", count=3)

    wait_until_running(pool, job, 2)
    assert pool.api.wait(job, timeout=0).idle == 1
    assert sorted(slot["Licences"] for slot in pool.api.slots()) == [1, 2, 2]
    gate.open()
    assert pool.api.wait(job, timeout=60).succeeded == 3


def test_a_job_is_told_its_devices_as_the_site_spells_them(machine):
    pool = machine(
        "MACHINE_RESOURCE_Ports = usb0 usb1",
        "ENVIRONMENT_FOR_AssignedPorts = PORTS PATHS=#^#/dev/#",
        "MACHINE_RESOURCE_GPUs = CUDA1",
    )

    script = "echo $_CONDOR_AssignedPorts $PORTS $PATHS $CUDA_VISIBLE_DEVICES > seen"
    run_script(pool, script, "request_ports = 2\nrequest_gpus = 1")

    assert seen() == [f"usb0,usb1 usb0,usb1 /dev/usb0,/dev/usb1 {A100}"]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("", {""}),
        ("environment = CUDA_VISIBLE_DEVICES=0", {""}),
        ("request_gpus = 2\ngpus_minimum_capability = 8.0", {f"{A100},{OTHER_A100}"}),
        ("request_gpus = 1\ngpus_maximum_capability = 7.5", {T4}),
        ("request_gpus = 1\ngpus_minimum_memory = 20GB", {A100, OTHER_A100}),
        ('request_gpus = 1\nrequire_gpus = regexp("T4", DeviceName)', {T4}),
        ("request_gpus = 1\ngpus_minimum_runtime = 12.1", {T4, A100, OTHER_A100}),
    ],
)
def test_a_job_sees_only_gpus_that_it_asked_for(machine, settings, expected):
    assert run_script(machine(), NOTE_GPUS, settings)["ExitCode"] == 0
    assert seen()[0] in expected


def test_a_slot_without_gpus_hides_the_others(machine):
    pool = machine(
        "use FEATURE : PartitionableSlot(1, gpus=0)", "use FEATURE : PartitionableSlot(2, auto)"
    )
    run_script(pool, NOTE_GPUS, "requirements = SlotID == 1")
    assert seen() == [""]


@pytest.mark.parametrize(
    "settings",
    [
        "request_gpus = 4",
        "request_gpus = 3\ngpus_minimum_capability = 8.0",
        "request_gpus = 1\ngpus_minimum_runtime = 12.4",
    ],
)
def test_a_job_that_no_gpu_suits_is_said_to_fit_nowhere(machine, settings):
    pool = machine()
    assert pool.api.wait(submit_script(pool, "true", settings), timeout=20).unmatchable == 1


def test_a_job_waits_for_a_gpu_that_suits_it_though_another_is_free(machine):
    pool = machine()
    gate = Gate()
    settings = "request_gpus = 1\ngpus_minimum_capability = 8.0"

    job = submit_script(pool, f"{NOTE_GPUS}\n{gate.script}", settings, count=3)

    gate.wait_for(2)
    progress = pool.api.wait(job, timeout=0.5)
    assert (progress.idle, progress.unmatchable) == (1, 0)
    gate.open()
    assert pool.api.wait(job, timeout=60).succeeded == 3
    assert set(seen()) == {A100, OTHER_A100}


def test_condor_status_gives_each_slot_with_gpus_its_own_state(machine):
    pool = machine()
    gate = Gate()
    submit_script(pool, gate.script, "request_gpus = 1")
    pool.run("kuntur", "shims", pool.shims)
    gate.wait_for()

    def states():
        lines = pool.run("condor_status", "-gpus").stdout.splitlines()
        return [line.split()[1] for line in lines if line.startswith("slot")]

    until(lambda: states() == ["Ui", "Cb"], "the job's slot to be busy", timeout=10)


def test_no_two_jobs_ever_share_a_gpu(machine):
    pool = machine()
    script = """set -e
        for gpu in ${CUDA_VISIBLE_DEVICES//,/ }; do mkdir $gpu; done
        sleep 0.02
        rmdir ${CUDA_VISIBLE_DEVICES//,/ }"""

    job = submit_script(pool, script, "request_gpus = $(Process) % 2 + 1", count=30)

    assert pool.api.wait(job, timeout=60).succeeded == 30


@pytest.mark.parametrize("role", ["worker", "server"])
def test_a_gpu_stays_taken_across_a_restart(machine, role):
    pool = machine()
    gate = Gate()
    script = f"{NOTE_GPUS}\n{gate.script}"
    submit_script(pool, script, "request_gpus = 1", count=2)
    gate.wait_for(2)

    pool.kill(role)
    pool.up()
    later = submit_script(pool, script, "request_gpus = 1", count=2, name="later.sh")

    gate.wait_for(3)
    assert pool.api.wait(later, timeout=0.5).idle == 1
    assert sorted(seen()) == [T4, A100, OTHER_A100]

    def assigned():
        return sorted(ad["AssignedGPUs"] for ad in pool.api.slots() if ad.get("DynamicSlot"))

    ids = ["GPU-11111111", "GPU-22222222", "GPU-33333333"]
    until(lambda: assigned() == ids, "each slot to name its GPU", timeout=10)
