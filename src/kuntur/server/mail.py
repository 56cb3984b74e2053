"""Tell users by mail what became of their jobs."""

from kuntur.server.part import Part


class Mail(Part):
    pass
