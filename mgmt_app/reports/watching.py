"""Print notifications as they come, a line each."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

import click

from guacs.protocol.errors import InvalidValue, ServiceUnavailable, printable, quoted, suggestion
from guacs.protocol.events import Topic
from guacs.protocol.feed import Feed
from guacs.protocol.notifications import TOPICS, Notification
from guacs.protocol.record import FIELD, Record
from guacs.tabular.cells import cell_text
from guacs.tabular.record_csv import rows_csv
from guacs.tabular.record_json import rows_json
from guacs.tabular.record_ur import records_ur

_COLUMNS = ("Topic", *FIELD, "Host", "Cores", "Correction")
_RETRY_SECONDS = 1
_COLOURS: dict[str, str] = {Topic.COMPLETED: "green", Topic.FAILED: "red", Topic.ABORTED: "yellow"}


def topic_named(name: str) -> str:
    for topic in TOPICS:
        if topic.lower() == name.strip().lower().removeprefix("g:"):
            return topic
    raise InvalidValue(f"{quoted(name)} is not a topic; {suggestion(name, TOPICS)}")


def print_notifications(feed: Feed, to: str) -> None:
    """Until an interruption, after which a document is still closed properly."""
    arrivals = _arrivals(feed)
    lines: Iterable[str]
    if to == "table":
        lines = map(_line, arrivals)
    elif to == "ur":
        lines = records_ur(each.value for each in arrivals if isinstance(each.value, Record))
    else:
        lines = (rows_csv if to == "csv" else rows_json)(_COLUMNS, map(_row, arrivals))
    for line in lines:
        sys.stdout.write(line)
        sys.stdout.flush()


def _arrivals(feed: Feed) -> Iterator[Notification]:
    is_away = False
    with suppress(KeyboardInterrupt):
        while True:
            try:
                arrived = feed.receive()
            except ServiceUnavailable as error:
                if not is_away:
                    click.echo(f"Waiting for the service: {error}", err=True)
                is_away = True
                time.sleep(_RETRY_SECONDS)
                continue
            if is_away:
                click.echo("The service is back.", err=True)
                is_away = False
            for notification in arrived:
                if notification.after_gap:
                    click.echo("Some notifications were lost here; the history has their runs.", err=True)
                yield notification


def _values(notification: Notification) -> dict[str, object]:
    value = notification.value
    if isinstance(value, Record):
        return dict(zip(FIELD, value, strict=True)) | {"Correction": True if notification.old else None}
    return {"Host": value.host, "Cores": value.cores, "Memory": value.memory}


def _row(notification: Notification) -> list[object]:
    values = _values(notification) | {"Topic": notification.topic}
    return [values.get(name) for name in _COLUMNS]


def _line(notification: Notification) -> str:
    topic = notification.topic.ljust(len(Topic.CURRENT_STATUS))
    if sys.stdout.isatty():
        topic = click.style(topic, fg=_COLOURS.get(notification.topic), bold=True)
    return f"{topic}  {'  '.join(_pairs(_values(notification)))}\n"


def _pairs(values: dict[str, object]) -> Iterator[str]:
    for name, value in values.items():
        if value is not None:
            text = printable(cell_text(value))
            yield f'{name}="{text}"' if " " in text else f"{name}={text}"
