"""Keep the queue in order: the site's policy, backups and the history's size."""

from kuntur.server.part import Part


class Upkeep(Part):
    pass
