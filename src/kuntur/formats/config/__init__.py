"""Kuntur's configuration, in HTCondor's language and under HTCondor's knob names.

config = load_config(home, subsystem=("STARTER", "STARTD"))   # the first prefix wins
config[knobs.NUM_CPUS]          # typed; see knob.py for how to declare one
config.text("ANY_NAME")         # expanded, or None if unset or empty
config.check(); config.warnings(); config.origin(name); config.changed(other)
saving.save_settings(home, ["NUM_CPUS=4"])
"""

from kuntur.formats.config import knobs
from kuntur.formats.config.config import Config
from kuntur.formats.config.knob import Knob
from kuntur.formats.config.sources import load_config

__all__ = ["Config", "Knob", "knobs", "load_config"]
