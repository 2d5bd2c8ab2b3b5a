"""Where the loop hears of capacities: the service, or ZooKeeper."""

import time
from typing import Protocol

from guacs.protocol.capacity import NODE_CAPACITY, NodeCapacity
from guacs.protocol.client import Client
from guacs.protocol.errors import ServiceUnavailable
from guacs.protocol.feed import Feed

_SUBSCRIPTION_SECONDS = 300


class Source(Protocol):
    def read(self) -> tuple[list[NodeCapacity], list[str]]:
        """Every node's capacity, and a message for each report that cannot be used."""

    def wait(self, seconds: float) -> bool:
        """Whether there is cause to read again."""

    def close(self) -> None: ...


class ServiceSource:
    """A notification only wakes the loop, which then reads the property, so a lost one costs time and nothing else."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._feed = Feed(client, [NODE_CAPACITY], lifetime=_SUBSCRIPTION_SECONDS)
        self._subscribed = False

    def read(self) -> tuple[list[NodeCapacity], list[str]]:
        return self._client.capacities(), []

    def wait(self, seconds: float) -> bool:
        try:
            if self._subscribed:
                return bool(self._feed.receive(seconds))
            self._feed.open()
        except ServiceUnavailable:  # `read` reports it
            self._subscribed = False
            time.sleep(seconds)
        else:
            self._subscribed = True
        return self._subscribed

    def close(self) -> None:
        self._feed.close()


def open_source(client: Client, zookeeper: str | None, zookeeper_auth: str | None) -> Source:
    if zookeeper is None:
        return ServiceSource(client)
    from guacs.runtime.zookeeper import CapacityBoard

    return CapacityBoard(zookeeper, zookeeper_auth)
