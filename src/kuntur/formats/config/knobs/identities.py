"""Knobs of the accounts that jobs run as."""
