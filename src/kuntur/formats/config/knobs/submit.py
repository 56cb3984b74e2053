"""Knobs that shape what a submit description means."""
