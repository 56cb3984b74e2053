"""Errors that a user can do something about."""


class KunturError(Exception):
    """Says where something went wrong, why, and what to try. Shown without a traceback."""

    def __init__(self, cause: str, *, where: str | None = None, remedy: str | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.where = where
        self.remedy = remedy

    def __str__(self) -> str:
        problem = f"{self.where}: {self.cause}" if self.where else self.cause
        return f"{problem}\n{self.remedy}" if self.remedy else problem


class SubmitError(KunturError):
    """A submit description cannot work. Nothing was queued."""


class ConfigError(KunturError):
    """The configuration cannot be read, or a knob has an unusable value."""


class PoolError(KunturError):
    """The pool cannot be reached or started, or it refused the request."""
