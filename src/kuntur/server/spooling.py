"""The routes by which remote users send inputs and fetch outputs."""

from kuntur.server.part import Part


class Spooling(Part):
    pass
