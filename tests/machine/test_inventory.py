"""Custom resources and GPUs, as declared or discovered, without a pool."""

import os
from pathlib import Path

import pytest
from support import nvidia
from support.nvidia import A100, H200, OTHER_A100, T4
from support.pools import program

from kuntur.errors import ConfigError
from kuntur.model.slots import devices


def gpus(settings):
    return [
        devices(slot.capacity).get("GPUs", []) for slot in settings.slots if slot.kind.is_vanilla
    ]


def test_a_counted_resource_is_shared_out(describe):
    settings = describe(
        "MACHINE_RESOURCE_Licences = 2 * 2",
        "OFFLINE_MACHINE_RESOURCE_Licences = 1",
        "MACHINE_RESOURCE_Unlisted = 1",
        "MACHINE_RESOURCE_NAMES = licences",
        "NUM_SLOTS = 2",
    )

    first, second, *_ = settings.slots
    assert (first.capacity["Licences"], second.capacity["Licences"]) == (2, 1)
    assert (first.ad["TotalLicences"], first.ad["DetectedLicences"]) == (3, 4)
    assert "Unlisted" not in first.capacity


def test_an_inventory_command_gives_devices_and_their_properties(describe, tools):
    lines = 'DetectedFPGAs="x-1, x-2"\nCommon=[Gates=5]\nx_2=[id="x-2"; Gates=9]\nFPGAKit="2"'
    program(tools / "list fpgas", f"echo '{lines}'")

    slot, *_ = describe(f"MACHINE_RESOURCE_INVENTORY_FPGAs = '{tools}/list fpgas'").slots

    assert devices(slot.capacity) == {"FPGAs": ["x-1", "x-2"]}
    assert dict(slot.ad["FPGAs_x_1"]) == {"Id": "x-1", "Gates": 5}
    assert (slot.ad["FPGAs_x_2"]["Gates"], slot.ad["FPGAKit"]) == (9, "2")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("MACHINE_RESOURCE_INVENTORY_Cogs = /no/such", "cannot be run"),
        ("MACHINE_RESOURCE_INVENTORY_Cogs = /bin/false", "exited with status 1"),
        ("MACHINE_RESOURCE_INVENTORY_Cogs = /bin/echo Cogs=1", "does not give DetectedCogs"),
        ("MACHINE_RESOURCE_GPUs = GPU-a, GPU-a", "lists GPU-a twice"),
        ("MACHINE_RESOURCE_Cogs = -1", "is negative"),
        ("ENVIRONMENT_FOR_AssignedGPUs = X=/(//", "bad pattern"),
    ],
)
def test_a_faulty_resource_is_refused_with_its_line(describe, line, cause):
    with pytest.raises(ConfigError, match=f"site:2: .*{cause}"):
        describe(line)


def test_gpus_are_discovered_with_htcondors_properties(describe, tools):
    nvidia.install(tools, A100, OTHER_A100)

    settings = describe()

    ad = settings.slots[0].ad
    assert gpus(settings) == [["GPU-22222222", "GPU-33333333"]]
    assert dict(ad["GPUs_GPU_22222222"]) == {
        "Id": "GPU-22222222",
        "Capability": 8.0,
        "ClockMhz": 1410.0,
        "DeviceName": "NVIDIA A100-SXM4-40GB",
        "DevicePciBusId": "0000:3C:00.0",
        "DeviceUuid": "22222222-aaaa-bbbb-cccc-0123456789ab",
        "DriverVersion": 12.2,
        "ECCEnabled": True,
        "GlobalMemoryMb": 40960,
        "MaxSupportedVersion": 12020,
        "NvidiaDriver": "535.183.01",
    }
    assert (ad["GPUs"], ad["GPUs_GlobalMemoryMb"], ad["CUDACapability"]) == (2, 40960, 8.0)
    assert "GPUs_DeviceUuid" not in ad


@pytest.mark.parametrize(("lacking", "mib"), [([], 143155), (["memory.reserved"], 143771)])
def test_memory_that_the_driver_keeps_is_not_offered(describe, tools, lacking, mib):
    nvidia.install(tools, H200, lacking=lacking)
    assert describe().slots[0].ad["GPUs_GlobalMemoryMb"] == mib


def test_what_a_driver_cannot_say_is_left_out(describe, tools):
    old = T4 | {"memory.total": "[N/A]", "ecc.mode.current": "[Not Supported]", "name": "K80, rev"}
    nvidia.install(tools, old, lacking=["compute_cap", "mig.mode.current"])

    properties = describe().slots[0].ad["GPUs_GPU_11111111"]

    assert (properties["DeviceName"], properties["ECCEnabled"]) == ("K80, rev", False)
    assert not {"Capability", "GlobalMemoryMb"} & set(properties)


def test_mig_instances_stand_in_for_their_gpu(describe, tools):
    instances = [("3g.20gb", "MIG-aaaa-1111", 19968), ("1g.5gb", "MIG-bbbb-2222", 4864)]
    nvidia.install(tools, T4, A100 | {"mig.mode.current": "Enabled", "instances": instances})

    settings = describe()

    assert gpus(settings) == [["GPU-11111111", "MIG-aaaa-1111", "MIG-bbbb-2222"]]
    small = settings.slots[0].ad["GPUs_MIG_bbbb_2222"]
    assert (small["GlobalMemoryMb"], small["Capability"]) == (4864, 8.0)


@pytest.mark.parametrize(
    ("visible", "offered"),
    [
        ("2,0", ["GPU-33333333", "GPU-11111111"]),
        (A100["uuid"], ["GPU-22222222"]),
        (A100["uuid"].upper(), ["GPU-22222222"]),
        ("GPU-3333,-1,0", ["GPU-33333333"]),
        ("", []),
    ],
)
def test_only_the_workers_visible_gpus_are_offered(describe, tools, monkeypatch, visible, offered):
    nvidia.install(tools, T4, A100, OTHER_A100)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)

    settings = describe()

    assert gpus(settings) == [offered]
    assert "CUDA_VISIBLE_DEVICES" in settings.device_variables["GPUs"]


@pytest.mark.parametrize(
    ("line", "spelled"),
    [
        ("", A100["uuid"]),
        ("GPU_DISCOVERY_EXTRA = -by-index", A100["uuid"]),
        ("MACHINE_RESOURCE_GPUs = CUDA1", A100["uuid"]),
        ("MACHINE_RESOURCE_GPUs = CUDA7", "7"),
        ("ENVIRONMENT_FOR_AssignedGPUs = CUDA_VISIBLE_DEVICES=/CUDA//", "GPU-22222222"),
    ],
)
def test_cuda_is_told_a_gpus_whole_uuid_where_it_is_known(describe, tools, line, spelled):
    nvidia.install(tools, A100)
    assert list(describe(line).device_spellings["CUDA_VISIBLE_DEVICES"].values()) == [spelled]


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("STARTD_DETECT_GPUS = false", []),
        ("STARTD_DETECT_GPUS =", []),
        ("OFFLINE_MACHINE_RESOURCE_GPUS = GPU-11111111", ["GPU-22222222"]),
        (f"OFFLINE_MACHINE_RESOURCE_GPUS = {T4['uuid']}", ["GPU-22222222"]),
        ("use FEATURE : GPUs(-by-index)\nOFFLINE_MACHINE_RESOURCE_GPUS = GPU-1111", ["CUDA1"]),
        ("use FEATURE : GPUs(-uuid -device 1)", [A100["uuid"]]),
        (
            "MACHINE_RESOURCE_INVENTORY_GPUs = $(LIBEXEC)/condor_gpu_discovery -by-index",
            ["CUDA0", "CUDA1"],
        ),
        ("MACHINE_RESOURCE_gpus = 1", ["GPU-11111111"]),
        ("MACHINE_RESOURCE_GPUs=2\nOFFLINE_MACHINE_RESOURCE_GPUs=GPU-11111111", ["GPU-22222222"]),
        ("MACHINE_RESOURCE_gpus = 3", ["0", "1", "2"]),
    ],
)
def test_configuration_chooses_among_the_gpus(describe, tools, line, offered):
    nvidia.install(tools, T4, A100)
    assert gpus(describe(line)) == [offered]


@pytest.mark.parametrize("script", ["echo NVIDIA-SMI has failed; exit 9", "exec /bin/sleep 60"])
def test_a_sick_driver_leaves_a_machine_without_gpus(describe, tools, monkeypatch, script):
    program(tools / "nvidia-smi", script)
    monkeypatch.setattr("kuntur.worker.nvidia._SECONDS", 0.2)

    assert gpus(describe()) == [[]]


def test_a_constraint_picks_a_slots_gpus(describe, tools):
    nvidia.install(tools, A100, T4, OTHER_A100)
    lines = ["NUM_SLOTS_TYPE_1 = 1", "NUM_SLOTS_TYPE_2 = 1"]
    constraint = "member(Capability, {8.0, 9.0})"

    settings = describe(*lines, f"SLOT_TYPE_2 = gpus=2 : {constraint}, cpus=1")

    assert gpus(settings) == [["GPU-11111111"], ["GPU-22222222", "GPU-33333333"]]
    with pytest.raises(ConfigError, match="slot2 with 2 of its 3 GPUs"):
        describe(*lines, f"SLOT_TYPE_2 = gpus=3 : {constraint}")


def test_declared_gpus_take_properties_from_startd_attrs(describe):
    settings = describe(
        "MACHINE_RESOURCE_GPUS = GPU-a, GPU-b",
        "GPUs_GPU_b = [Capability = 9.0]",
        "STARTD_ATTRS = GPUs_GPU_b",
    )
    assert dict(settings.slots[0].ad["GPUs_GPU_b"]) == {"Id": "GPU-b", "Capability": 9.0}


@pytest.mark.parametrize("options", ["-nested", "-not-nested", "-not-nested -by-index"])
def test_the_output_of_htcondors_own_discovery_is_understood(describe, options):
    tool = Path(os.environ.get("HTCONDOR_UTILS_BIN", "")) / "../libexec/condor/condor_gpu_discovery"
    if not tool.exists():
        pytest.skip("HTCONDOR_UTILS_BIN does not lead to condor_gpu_discovery")
    command = f"{tool} -simulate:4,1,3,1 -properties {options}"

    settings = describe(f"MACHINE_RESOURCE_INVENTORY_GPUs = {command}")

    nested = [settings.slots[0].ad[f"GPUs_{gpu.replace('-', '_')}"] for gpu in gpus(settings)[0]]
    assert [properties["Capability"] for properties in nested] == [8.0, 7.5]
