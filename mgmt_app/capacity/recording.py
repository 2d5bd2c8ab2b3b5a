"""Each host's configured, free and granted capacity as samples, for the console's charts."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, datetime

from guacs.protocol.client import Client
from guacs.protocol.errors import GuacsError
from guacs.protocol.monitoring import Monitoring
from guacs.protocol.samples import Sample
from mgmt_app.capacity.journal import Troubles
from mgmt_app.capacity.scheduler import Size

_DEFAULT_SECONDS = 30
_MAX_WAITING = 50_000


class Recorder:
    """A host is sampled when it changes, and every 30 s. A thread sends, so that a slow service delays no change."""

    def __init__(self, client: Client) -> None:
        self._monitoring = Monitoring(client)
        self._latest: dict[str, tuple[int, dict[str, Size]]] = {}
        self._waiting: list[Sample] = []
        self._thread = ThreadPoolExecutor(max_workers=1)
        self._sending: Future[None] | None = None
        self._troubles = Troubles("the scheduler is not affected", "recording samples again")

    def add(self, host: str, configured: Size, free: Size | None, granted: Size) -> None:
        sizes = {"configured": configured, "granted": granted} | ({"free": free} if free else {})
        now = int(time.time())
        then, sizes_then = self._latest.get(host, (now - _DEFAULT_SECONDS, {}))
        if now == then or (sizes == sizes_then and now - then < _DEFAULT_SECONDS):
            return
        self._latest[host] = now, sizes
        moment, interval = datetime.fromtimestamp(now, UTC), max(1, min(now - then, 2 * _DEFAULT_SECONDS))
        for kind, size in sizes.items():
            for resource, amount in size._asdict().items():
                self._waiting.append(Sample(host, moment, f"capacity.{kind}_{resource}", amount, interval))

    def send(self) -> None:
        del self._waiting[:-_MAX_WAITING]
        if self._waiting and (self._sending is None or self._sending.done()):
            self._sending, self._waiting = self._thread.submit(self._send, self._waiting), []

    def close(self) -> None:
        self._thread.shutdown()

    def _send(self, samples: list[Sample]) -> None:
        try:
            problems = self._monitoring.add_samples(samples).problems
        except GuacsError as error:
            problems = [str(error)]
        self._troubles.update([f"samples for the charts were not recorded: {problem}" for problem in problems[:1]])
