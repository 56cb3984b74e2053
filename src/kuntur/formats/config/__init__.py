"""Kuntur's configuration, in HTCondor's language and under HTCondor's knob names.

    config = load_config(home, subsystem=("STARTER", "STARTD"))   # the first prefix wins
    config[knobs.NUM_CPUS]          # typed; see knob.py for how to declare one
    config.text("ANY_NAME")         # expanded, or None if unset or empty

Loading: `sources` reads the files, with `templates` for `use` and `defaults` for what is unset,
into a `config.Config`. `saving` writes what `kuntur up KNOB=VALUE` sets.
Families of knobs that are read together: `slots/`, `sharing`, `site_rules`, `access_lists`.
Judging: `verdicts` says what becomes of a setting, with `foreign/` for HTCondor's other knobs.
`advice` warns, `survey` checks a whole site, and `redaction` hides secrets in what they print.
"""

from kuntur.formats.config import knobs
from kuntur.formats.config.config import Config
from kuntur.formats.config.knob import Knob
from kuntur.formats.config.sources import load_config

__all__ = ["Config", "Knob", "knobs", "load_config"]
