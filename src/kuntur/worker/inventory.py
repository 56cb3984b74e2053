"""Find out what a machine has of each resource beyond cores, memory and disk."""

import logging
import os
import shlex
from functools import cached_property
from itertools import pairwise

from kuntur.classad import ClassAd
from kuntur.errors import KunturError
from kuntur.formats.config import Config, knobs
from kuntur.formats.config.slots.resources import (
    GPUS,
    Resource,
    declared_resource,
    gpu_uuid,
    inventory_command,
    read_inventory,
    resource_names,
    with_offline,
)
from kuntur.model.slots import device_attribute
from kuntur.worker.nvidia import Gpu, abbreviates, find_gpus, visible
from kuntur.worker.programs import output_of

_SECONDS = 15.0
_MAX_GPUS = 1024
_SHORT_UUID = len("GPU-1a2b3c4d")


class Inventory:
    """NVIDIA's tool is asked once, and a site's commands once for each configuration."""

    def __init__(self) -> None:
        self._taken_for: Config | None = None
        self._resources: list[Resource] = []

    def resources(self, config: Config) -> list[Resource]:
        if config is not self._taken_for:
            self._resources = [self._resource(config, name) for name in resource_names(config)]
            self._taken_for = config
        return self._resources

    @cached_property
    def _installed(self) -> list[Gpu]:
        return find_gpus()

    @cached_property
    def _gpus(self) -> list[Gpu]:
        return visible(self._installed)

    def _resource(self, config: Config, name: str) -> Resource:
        if command := inventory_command(config, name):
            try:
                resource = with_offline(config, self._taken(name, command))
            except KunturError as problem:
                remedy = problem.remedy or "Run the command yourself, and correct it."
                raise config.unusable(
                    knobs.MACHINE_RESOURCE_INVENTORY.member(name).name,
                    KunturError(problem.cause, remedy=remedy),
                ) from None
        else:
            resource = declared_resource(config, name)
        if name == GPUS and resource.count:
            self._name_gpus(resource)
        elif name == GPUS and not command:
            self._describe_gpus(resource)
        _add_configured_properties(config, resource)
        if name == GPUS:
            resource.withholds |= not command
            resource.offline = [each for word in resource.offline for each in _ids(resource, word)]
        if resource.devices and (absent := set(resource.offline) - set(resource.devices)):
            logging.warning(
                "OFFLINE_MACHINE_RESOURCE_%s names %s, but the ids are %s",
                name,
                ", ".join(sorted(absent)),
                ", ".join(resource.devices),
            )
        return resource

    def _taken(self, name: str, command: str) -> Resource:
        try:
            program, *options = shlex.split(command)
        except ValueError as problem:
            raise KunturError(f"is not a command: {problem}") from None
        # HTCondor's own tool is used only where a site gives the path of one that is there.
        is_ours = os.path.basename(program) == "condor_gpu_discovery" and name == GPUS
        if is_ours and not (os.path.isabs(program) and os.path.exists(program)):
            return self._discovered(options)
        return read_inventory(name, output_of([program, *options], _SECONDS))

    def _discovered(self, options: list[str]) -> Resource:
        only = [index for option, index in pairwise(options) if option == "-device"]
        gpus = [gpu for gpu in self._gpus if not only or gpu.index in only]
        short = {gpu.uuid[:_SHORT_UUID] for gpu in gpus if not gpu.is_instance}
        is_unique = len(short) == sum(not gpu.is_instance for gpu in gpus)

        def identify(gpu: Gpu) -> str:
            if gpu.is_instance or "-uuid" in options or not is_unique:
                return gpu.uuid
            return f"CUDA{gpu.index}" if "-by-index" in options else gpu.uuid[:_SHORT_UUID]

        devices = {identify(gpu): gpu.properties.copy() for gpu in gpus}
        detected = ClassAd({f"Detected{GPUS}": ", ".join(devices) or 0})
        withholds = len(gpus) < len(self._installed)
        return Resource(GPUS, devices=devices, attributes=detected, withholds=withholds)

    def _name_gpus(self, resource: Resource) -> None:
        """GPUs that are only counted need ids too, or every job would use the first."""
        if resource.amount < resource.count:  # what is offline is a count too
            resource.count, resource.offline = resource.amount, []
        count = min(resource.count, _MAX_GPUS)
        found = list(self._discovered([]).devices.items())
        numbered = [(str(index), ClassAd()) for index in range(count)]
        resource.devices = dict(found[:count] if len(found) >= count else numbered)
        resource.count = 0

    def _describe_gpus(self, resource: Resource) -> None:
        for device, properties in resource.devices.items():
            for gpu in self._gpus:
                if not properties and gpu.answers_to(device.removeprefix("CUDA")):
                    properties.update(gpu.properties)


def _ids(gpus: Resource, name: str) -> list[str]:
    """The driver's messages name a GPU by its whole UUID, whatever its id is here."""
    if name in gpus.devices:
        return [name]
    uuids = {device: gpu_uuid(properties) for device, properties in gpus.devices.items()}
    return [device for device, uuid in uuids.items() if abbreviates(name, uuid)] or [name]


def _add_configured_properties(config: Config, resource: Resource) -> None:
    """A nested ad in STARTD_ATTRS, such as `GPUs_GPU_a = [Capability = 8.0]`, has the last word."""
    listed = {name.lower() for name, _ in config.listed(knobs.STARTD_ATTRS.name)}
    for device, properties in resource.devices.items():
        name = device_attribute(resource.name, device)
        expression = config.expression(name) if name.lower() in listed else None
        if expression is not None and isinstance(nested := expression.evaluate(), ClassAd):
            properties.update(nested)
        properties.pop("Id", None)
        properties["Id"] = device
