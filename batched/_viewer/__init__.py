"""The replay page and the live playground. `web/` holds what runs in the browser."""

from .frames import frame
from .replay import to_html

__all__ = ["frame", "to_html"]
