"""Knobs of the site's job policy, mail and the history."""
