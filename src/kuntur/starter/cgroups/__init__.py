"""Control groups: `setup` finds out what works for this user, and `v1` and `v2` make groups."""
