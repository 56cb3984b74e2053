"""A stand-in for `nvidia-smi`, which prints the real tool's formats for a made-up machine.

`install` writes a program that runs this file, with the machine's description beside it.
"""

import json
import sys
from pathlib import Path


def gpu(index, name, memory, capability, **fields):
    return {
        "index": str(index),
        "uuid": f"GPU-{str(index + 1) * 8}-aaaa-bbbb-cccc-0123456789ab",
        "pci.bus_id": f"00000000:{0x3B + index:02X}:00.0",
        "name": name,
        "memory.total": str(memory),
        "memory.reserved": "0",
        "compute_cap": capability,
        "driver_version": "535.183.01",
        "ecc.mode.current": "Enabled",
        "clocks.max.sm": "1410",
        "mig.mode.current": "[N/A]",
    } | fields


T4 = gpu(0, "Tesla T4", 15360, "7.5")
A100 = gpu(1, "NVIDIA A100-SXM4-40GB", 40960, "8.0")
OTHER_A100 = gpu(2, "NVIDIA A100-SXM4-40GB", 40960, "8.0")
# As a real one answered, but for its UUID and address.
H200 = gpu(0, "NVIDIA H200", 143771, "9.0") | {
    "memory.reserved": "616",
    "driver_version": "580.178.04",
    "clocks.max.sm": "1980",
    "mig.mode.current": "Disabled",
}


def install(folder, *gpus, lacking=()):
    """`lacking` are the fields that this driver is too old for."""
    folder.mkdir(exist_ok=True)
    description = folder.absolute() / "gpus.json"
    description.write_text(json.dumps({"gpus": gpus, "lacking": lacking}))
    program = folder / "nvidia-smi"
    program.write_text(
        f'#!/bin/sh\nexec "{sys.executable}" -IS "{__file__}" "{description}" "$@"\n'
    )
    program.chmod(0o755)


def _answer(gpus, lacking, arguments):
    if arguments == ["-L"]:
        for each in gpus:
            print(f"GPU {each['index']}: {each['name']} (UUID: {each['uuid']})")
            for index, (profile, uuid, _) in enumerate(each.get("instances", [])):
                print(f"  MIG {profile:<11} Device {index:2}: (UUID: {uuid})")
    elif arguments[:3] == ["-q", "-x", "-i"]:
        (chosen,) = (each for each in gpus if each["uuid"] == arguments[3])
        print('<?xml version="1.0" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">')
        print("<nvidia_smi_log><gpu><mig_devices>")
        for index, (_, _, memory) in enumerate(chosen["instances"]):
            usage = f"<fb_memory_usage><total>{memory} MiB</total></fb_memory_usage>"
            print(f"<mig_device><index>{index}</index>{usage}</mig_device>")
        print("</mig_devices></gpu></nvidia_smi_log>")
    elif arguments[0] == "-q":
        print("\n==============NVSMI LOG==============\n")
        print(f"{'Driver Version':42}: 535.183.01\n{'CUDA Version':42}: 12.2")
    else:
        assert arguments[1] == "--format=csv,noheader,nounits"
        fields = arguments[0].removeprefix("--query-gpu=").split(",")
        for field in fields:
            if field in lacking or field not in T4:
                print(f'Field "{field}" is not a valid field to query.\n')
                sys.exit(2)
        for each in gpus:
            print(", ".join(each[field] for field in fields))


if __name__ == "__main__":
    _answer(**json.loads(Path(sys.argv[1]).read_text()), arguments=sys.argv[2:])
