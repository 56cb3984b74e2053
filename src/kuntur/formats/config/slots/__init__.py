"""What the configuration says of resources and slots. Nothing here asks the hardware.

Start with `layout`, which divides the `resources` by each slot type's `shares`. `overrides` gives
the knobs as one slot sees them, and `checking` tries all of that before a worker starts.
"""
