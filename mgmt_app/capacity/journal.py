"""The loop's log: changes on standard output, trouble on standard error."""

from collections.abc import Sequence
from datetime import UTC, datetime

import click

from guacs.protocol.values import format_time
from mgmt_app.capacity.scheduler import Node, Size


def log_change(node: Node, size: Size, reason: str, *, dry_run: bool) -> None:
    verb = "would change" if dry_run else "changed"
    drain = "; drained" if size.memory == 0 else "; drain lifted" if node.granted.memory == 0 else ""
    click.echo(f"{_now()} {node.name} {verb} from {node.granted} to {size}: {reason}{drain}")


def log_note(message: str) -> None:
    click.echo(f"{_now()} {message}", err=True)


class Troubles:
    """Tells of each trouble when it begins, and of the end of them all."""

    def __init__(self, advice: str, all_clear: str) -> None:
        self._advice, self._all_clear = advice, all_clear
        self._current: Sequence[str] = ()

    def update(self, messages: Sequence[str]) -> None:
        for message in messages:
            if message not in self._current:
                log_note(f"{message}; {self._advice}")
        if self._current and not messages:
            log_note(self._all_clear)
        self._current = messages


def _now() -> str:
    return format_time(datetime.now(UTC).replace(microsecond=0))
