"""Find the faults in a machine's slots that the configuration alone shows."""

from kuntur.formats.config import knobs
from kuntur.formats.config.config import Config
from kuntur.formats.config.slots.layout import lay_out, standard_totals
from kuntur.formats.config.slots.overrides import SlotConfig
from kuntur.formats.config.slots.resources import (
    Resource,
    declared_resource,
    device_variables,
    inventory_command,
    resource_names,
)


def check_slots(config: Config) -> None:
    totals, names = standard_totals(config, None), resource_names(config)
    for name in names:
        if inventory_command(config, name):
            device_variables(config, Resource(name))
        else:
            resource = declared_resource(config, name)
            device_variables(config, resource)
            totals[name] = resource.amount
    for slot in lay_out(config, totals, unmeasured=("Disk", *names)):
        own = SlotConfig(config, slot)
        own.attributes()
        for knob in knobs.PER_SLOT:
            own[knob]
