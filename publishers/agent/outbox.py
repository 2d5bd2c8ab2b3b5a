"""Samples between the meters and the service. While it is away, they wait on disk."""

from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from guacs.protocol.client import Client
from guacs.protocol.errors import ServiceUnavailable
from guacs.protocol.monitoring import Monitoring
from guacs.protocol.samples import SKEW_WORTH_A_WARNING, Sample
from guacs.protocol.wire.markup import tag
from guacs.protocol.wire.samples import readings_xml
from publishers.agent.spool import Spool

_SAMPLES_PER_REQUEST = 10_000
_WORTH_A_FILE = 1000
_MAX_IN_MEMORY = 200_000
_FILES_PER_ROUND = 20  # so that a thousand returning agents do not swamp the service


class Outbox:
    """Any thread may add, and one sends."""

    def __init__(self, client: Client, spool: Spool, warn: Callable[[str], None]) -> None:
        self._client, self._spool, self._warn = client, spool, warn
        self._waiting: deque[Sample] = deque(maxlen=_MAX_IN_MEMORY)
        self._in_flight: list[Sample] = []
        self._small_file: Path | None = None
        self._is_away = False
        self.add = self._waiting.extend

    def send(self) -> None:
        try:
            while self._next_batch():
                self._request()
            self._spool.send(self._client, _FILES_PER_ROUND)
        except ServiceUnavailable as error:
            self._warn(f"{error}; samples are kept until the service is back")
            self._is_away = True
            self.save()

    def save(self) -> None:
        """Put all that waits on disk. A file that is still small is written again with the next samples."""
        try:
            while self._next_batch():
                path = self._spool.keep([tag("g:AddSamples", "".join(readings_xml(self._in_flight)))])
                if self._small_file:
                    self._small_file.unlink(missing_ok=True)
                if len(self._in_flight) < _WORTH_A_FILE:
                    self._small_file = path
                    return
                self._in_flight, self._small_file = [], None
        except OSError as error:
            kept = f"only the latest {_MAX_IN_MEMORY:,} samples are kept, while the agent runs"
            self._warn(f"cannot write in {self._spool.folder}: {error.strerror}; {kept}. Give --state")

    def _next_batch(self) -> bool:
        room = _SAMPLES_PER_REQUEST - len(self._in_flight)
        self._in_flight += [self._waiting.popleft() for _ in range(min(room, len(self._waiting)))]
        return bool(self._in_flight)

    def _request(self) -> None:
        sent = datetime.now(UTC)
        receipt = Monitoring(self._client).add_samples(self._in_flight, now=sent)
        self._in_flight, self._small_file = [], None
        if self._is_away:
            self._is_away = False
            self._warn("the service is back; sending what was kept")
        if receipt.rejected:
            self._warn(f"the service rejected samples: {'; '.join(receipt.problems)}")
        # A slow request would pass for a clock that is behind.
        if abs(skew := receipt.skew or 0) >= SKEW_WORTH_A_WARNING + (datetime.now(UTC) - sent).seconds:
            way = "ahead of" if skew > 0 else "behind"
            self._warn(
                f"clock skew: this node is {abs(skew)} s {way} the service, which shifts its samples; set up NTP"
            )
