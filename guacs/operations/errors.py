"""The refusals that an interface tells apart, beyond those of `guacs.protocol.errors`."""

from guacs.protocol.errors import GuacsError


class NotFound(GuacsError):
    """A subscription or pull point that never was, or has ended."""


class StaleCursor(GuacsError):
    """The caller's copy of the history cannot be brought up to date, and must be made again."""


class InvalidFilter(GuacsError):
    """A subscription's XPath that cannot be used."""


class RawToPullPoint(GuacsError):
    """A pull point holds whole NotificationMessages."""
