"""The settings of fair share, and the routes of `kuntur users`."""

from kuntur.server.part import Part


class ShareRoutes(Part):
    pass
