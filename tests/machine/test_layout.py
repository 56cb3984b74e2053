"""From configuration to slots, without a pool."""

import pytest

from kuntur.classad import ClassAd
from kuntur.errors import ConfigError
from kuntur.formats.config import load_config
from kuntur.formats.config.saving import save_settings


def vanilla(settings):
    return [slot for slot in settings.slots if slot.kind.is_vanilla]


def amounts(settings, *names):
    return [tuple(slot.ad[name] for name in names) for slot in vanilla(settings)]


def test_by_default_one_partitionable_slot_has_everything_and_no_policy(describe):
    settings = describe()

    (slot,) = vanilla(settings)
    assert (slot.name, slot.kind) == ("slot1@host", "Partitionable")
    assert slot.capacity == {"Cpus": 8, "Memory": 8000, "Disk": 8388608}
    assert (slot.ad["GPUs"], slot.ad["TotalSlots"], "Rank" in slot.ad) == (0, 1, False)
    assert (len(slot.policy), settings.max_vacate_seconds) == (0, 600)


def test_slot_types_are_divided_as_in_htcondor(describe):
    settings = describe(
        "use FEATURE : PartitionableSlot(1, c=2, 25%)",
        "use FEATURE : StaticSlots(2, 2, 1/8)",
        "NUM_SLOTS_TYPE_3 = 2",
        "SLOT_TYPE_3 = mem=1000",
    )

    assert amounts(settings, "Name", "SlotType", "SlotTypeID", "Cpus", "Memory") == [
        ("slot1@host", "Partitionable", 1, 2, 2000),
        ("slot2@host", "Static", 2, 1, 1000),
        ("slot3@host", "Static", 2, 1, 1000),
        ("slot4@host", "Static", 3, 2, 1000),
        ("slot5@host", "Static", 3, 2, 1000),
    ]
    totals = amounts(settings, "SlotID", "TotalSlots", "TotalCpus", "TotalSlotCpus")
    assert totals[-1] == (5, 5, 8, 2)


@pytest.mark.parametrize(
    ("line", "slots"),
    [
        ("NUM_SLOTS = 3", [("Partitionable", 2)] * 3),
        ("SLOT_TYPE_0_PARTITIONABLE = false", [("Static", 1)] * 8),
        ("use FEATURE : StaticSlots", [("Static", 1)] * 8),
        ("NUM_CPUS = 0", [("Partitionable", 0)]),
    ],
)
def test_equal_slots(describe, line, slots):
    assert amounts(describe(line), "SlotType", "Cpus") == slots


@pytest.mark.parametrize(
    ("text", "share"),
    [
        ("12.5 %", (1, 1000, 1048576)),
        ("1/100", (1, 80, 83886)),
        ("Cpus=2 RAM=1.5G d=1M", (2, 1536, 1024)),
        ("cpu = 3, memory = 2 GB, disk = 1/2, swap = 10%", (3, 2048, 4194304)),
        ("c=1 m=512 disk=auto, gpus=0, licences=50%", (1, 512, 8388608)),
        ("m=1/4,50%", (4, 2000, 4194304)),
    ],
)
def test_ways_to_write_a_share(describe, text, share):
    settings = describe(f"SLOT_TYPE_1 = {text}", "NUM_SLOTS_TYPE_1 = 1")
    assert amounts(settings, "Cpus", "Memory", "Disk") == [share]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cpus=5", "slot2 does not fit .* need 10 cores, and the machine has 8"),
        ("c=1, 60%", "need 9600 MiB of memory"),
        ("disk=5G", "need 10485760 KiB of disk"),
        ("gpus=1", "need 2 GPUs, and the machine has 0"),
        ("memroy=100", "asks for memroy"),
        ("memory=8000/2", "more than the whole machine"),
        ("cpus=two", "cannot be read from `cpus=two`"),
        ("cpus=1G", "has a unit"),
        ("4", "does not say what `4` counts"),
        ("cpus=1:true", "has no devices"),
    ],
)
def test_a_layout_that_cannot_be_is_refused_with_its_line(describe, text, cause):
    with pytest.raises(ConfigError, match=f"site:2: .*{cause}") as refusal:
        describe(f"SLOT_TYPE_1 = {text}", "NUM_SLOTS_TYPE_1 = 2")
    assert refusal.value.remedy


@pytest.mark.parametrize("bad", ["NUM_SLOTS=5", "SLOT_TYPE_0_START=(", "MACHINE_RESOURCE_Ram=1"])
def test_a_bad_layout_is_not_saved(tmp_path, bad):
    with pytest.raises(ConfigError, match="the command line"):
        save_settings(tmp_path, ["NUM_CPUS=4", bad], environ={})
    assert list(tmp_path.glob("config.d/*")) == []


def test_slots_are_checked_against_what_the_worker_will_see(tmp_path):
    save_settings(tmp_path, ["NUM_CPUS=1", "NUM_SLOTS=9"], environ={"_CONDOR_NUM_CPUS": "9"})
    before = load_config(tmp_path, subsystem="STARTD", environ={})

    save_settings(tmp_path, ["STARTD.NUM_CPUS=9", "SLOT2_START=false"], environ={})

    after = load_config(tmp_path, subsystem="STARTD", environ={})
    assert [knob.name for knob in after.changed(before)] == ["NUM_CPUS", "SLOT2_START"]


def test_a_slot_overrides_its_type_which_overrides_the_machine(describe):
    settings = describe(
        "use FEATURE : StaticSlots(1, 2)",
        "use FEATURE : StaticSlots(2, 1)",
        "STARTD_ATTRS = Shelf",
        "Shelf = 1",
        "SLOT_TYPE_1_Shelf = 2",
        "SLOT2_Shelf = 3",
        "SLOT3_STARTD_ATTRS = Spare",
        "Spare = true",
        "START = TARGET.Age < 9",
        "SLOT_TYPE_2_START = $(START) && TARGET.Short",
        "SLOT_TYPE_2_KILL = true",
    )

    first, _, third = vanilla(settings)
    assert amounts(settings, "Shelf") == [(2,), (3,), (1,)]
    assert ("Spare" in first.ad, third.ad["Spare"]) == (False, True)
    job = ClassAd({"Age": 1, "Short": False})
    assert [slot.ad.evaluate("Requirements", job) for slot in (first, third)] == [True, False]
    assert (dict(first.policy), dict(third.policy)) == ({}, {"KILL": True})


@pytest.mark.parametrize(
    ("keyboard_idle", "load", "expected"),
    [
        (3600, 0.0, {"IS_OWNER": False, "SUSPEND": False, "CONTINUE": True}),
        (5, 0.0, {"IS_OWNER": True, "SUSPEND": True, "CONTINUE": False}),
        (3600, 2.0, {"IS_OWNER": True, "SUSPEND": True, "CONTINUE": False}),
    ],
)
def test_the_desktop_policy_yields_to_the_owner(describe, keyboard_idle, load, expected):
    (slot,) = vanilla(describe("use POLICY : Desktop"))
    now = {"KeyboardIdle": keyboard_idle, "LoadAvg": load, "CondorLoadAvg": 0.0}
    ad = ClassAd(now | {"JobStart": 0, "EnteredCurrentActivity": 0}, base=slot.ad)

    assert {name: slot.policy[name].evaluate(ad) for name in expected} == expected


@pytest.mark.parametrize(
    ("day", "hour", "starts"), [(2, 12, False), (2, 20, True), (2, 7, True), (0, 12, True)]
)
def test_a_desktop_can_take_jobs_outside_working_hours(describe, day, hour, starts):
    (slot,) = vanilla(describe("use POLICY : Desktop_Hours(9, 17, 1, 5)"))
    ad = ClassAd({"ClockDay": day, "ClockMin": 60 * hour}, base=slot.ad)

    assert (ad.evaluate("Start"), slot.policy["PREEMPT"].evaluate(ad)) == (starts, not starts)
