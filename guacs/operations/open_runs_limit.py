"""Holds the open runs to their limit, without counting them for every start."""

import time
from collections.abc import Sequence

from sqlalchemy import Connection

from guacs.protocol.errors import InvalidEvent
from guacs.protocol.events import Event, Topic
from guacs.store.columns.feed import count_open_runs

_SECONDS_BETWEEN_COUNTS = 1  # at a full site


class OpenRunsLimit:
    """Use it within a writing transaction, of which there is one at a time."""

    def __init__(self, most: int) -> None:
        self._most, self._room, self._full_until = most, 0, 0.0

    def admit(self, connection: Connection, events: Sequence[Event]) -> None:
        starts = [index for index, event in enumerate(events) if event.topic is Topic.STARTED]
        if len(starts) > self._room and time.monotonic() >= self._full_until:
            self._room = max(0, self._most - count_open_runs(connection))
            self._full_until = 0 if self._room else time.monotonic() + _SECONDS_BETWEEN_COUNTS
        if len(starts) > self._room:
            raise InvalidEvent(
                starts[self._room],
                f"the site has reached its limit of {self._most:,} open runs; the job will count when it ends. "
                "Close those that are over with `guacs history close`, or raise open_runs under [limits]",
            )
        self._room -= len(starts)
