"""`guacs caller`, `guacs policy` and `guacs audit`."""

import click

from authz.commands import decide, serve
from guacs.access.caller_commands import caller

__all__ = ["audit", "caller", "policy"]


@click.group(commands=[decide, serve])
def policy() -> None:
    """Check, explain, compare and test disclosure policies."""


@click.command()
def audit() -> None:
    """Show who asked for what."""
