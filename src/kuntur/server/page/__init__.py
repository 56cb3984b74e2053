"""The web page. `files/` is served as it stands, and uses `/api/v1` like any other client."""

from kuntur.server.page.serving import Page

__all__ = ["Page"]
