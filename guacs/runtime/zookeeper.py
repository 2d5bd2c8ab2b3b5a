"""Nodes' capacities in ZooKeeper: one ephemeral znode of JSON for each, under /guacs/capacity."""

import contextlib
import json
import logging
import threading
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from guacs.protocol.capacity import NodeCapacity
from guacs.protocol.errors import AccessDenied, GuacsError, InvalidValue, ServiceUnavailable, needs_extra

try:
    from kazoo import exceptions
    from kazoo.client import KazooClient
    from kazoo.handlers.threading import KazooTimeoutError
    from kazoo.security import make_digest_acl
except ModuleNotFoundError:
    raise GuacsError(needs_extra("--zookeeper", "zookeeper")) from None

_FOLDER = "/guacs/capacity"
_FORMAT = 1
_AMOUNTS = ("cores", "memory", "total_cores", "total_memory")
_TIMEOUT = 10.0
_FIRST_CONNECTION_SECONDS = 5.0
_MAX_RECONNECTION_DELAY = 2.0

# kazoo warns of every attempt to connect. Our callers say it once.
logging.getLogger("kazoo").setLevel(logging.CRITICAL)


class CapacityBoard:
    """It reconnects for ever, and holds nothing that a lost session takes: each call makes its znode or watches again.

    With `auth`, as USER:PASSWORD, only holders of that password can read or change what this creates.
    """

    def __init__(self, hosts: str, auth: str | None = None) -> None:
        self._name = f"ZooKeeper at {hosts}"
        self._changed = threading.Event()
        user, colon, password = (auth or "").partition(":")
        if auth and not colon:
            raise InvalidValue("ZooKeeper's credentials must be USER:PASSWORD")
        try:
            self._client = KazooClient(
                hosts,
                timeout=_TIMEOUT,
                connection_retry={"max_tries": -1, "max_delay": _MAX_RECONNECTION_DELAY},
                auth_data=[("digest", auth)] if auth else None,
                default_acl=[make_digest_acl(user, password, all=True)] if auth else None,
            )
        except ValueError:
            raise InvalidValue(f"{hosts} is not a list of ZooKeeper servers, such as zk1:2181,zk2:2181") from None
        self._client.add_listener(self._wake)
        self._client.start_async().wait(_FIRST_CONNECTION_SECONDS)

    def close(self) -> None:
        self._client.stop()
        self._client.close()

    def publish(self, capacity: NodeCapacity) -> None:
        """The same values again write nothing."""
        path = f"{_FOLDER}/{quote(capacity.host, safe='')}"
        amounts = {name: getattr(capacity, name) for name in _AMOUNTS}
        document = json.dumps({"format": _FORMAT, "host": capacity.host, **amounts}).encode()
        with self._session():
            with contextlib.suppress(exceptions.NoNodeError):
                stored, status = self._client.get_async(path).get(timeout=_TIMEOUT)
                session, _ = self._client.client_id or (None, None)
                if status.ephemeralOwner == session:
                    if stored != document:
                        self._client.set_async(path, document).get(timeout=_TIMEOUT)
                    return
                # It is left from before a crash, and would vanish when that session expires.
                self._client.delete_async(path).get(timeout=_TIMEOUT)
            self._client.create_async(path, document, ephemeral=True, makepath=True).get(timeout=_TIMEOUT)

    def read(self) -> tuple[list[NodeCapacity], list[str]]:
        """The live nodes, and a message for each znode that cannot be understood. The next change ends a `wait`."""
        self._changed.clear()
        capacities, problems = [], []
        with self._session():
            if not self._client.exists_async(_FOLDER, self._wake).get(timeout=_TIMEOUT):
                return [], []
            names = self._client.get_children_async(_FOLDER, self._wake).get(timeout=_TIMEOUT)
            replies = {name: self._client.get_async(f"{_FOLDER}/{name}", self._wake) for name in names}
            for name, reply in replies.items():
                try:
                    document, _ = reply.get(timeout=_TIMEOUT)
                    capacities.append(_capacity(document))
                except exceptions.NoNodeError:
                    continue
                except (InvalidValue, exceptions.NoAuthError) as error:
                    problems.append(f"{self._name}: {_FOLDER}/{name} is ignored: {str(error) or 'reading is refused'}")
        return capacities, problems

    def wait(self, seconds: float) -> bool:
        """Whether a znode or the connection has changed since `read`."""
        return self._changed.wait(seconds)

    def _wake(self, _event: object) -> None:
        self._changed.set()

    @contextlib.contextmanager
    def _session(self) -> Iterator[None]:
        if not self._client.connected:
            # A server that has lost its data refuses for ever a client that remembers a later transaction.
            self._client.last_zxid = 0
            raise ServiceUnavailable(f"cannot reach {self._name}")
        try:
            yield
        except (exceptions.NoAuthError, exceptions.AuthFailedError):
            raise AccessDenied(f"{self._name} refuses access to {_FOLDER}; check GUACS_ZOOKEEPER_AUTH") from None
        except (exceptions.KazooException, KazooTimeoutError) as error:
            raise ServiceUnavailable(f"{self._name} failed with {type(error).__name__}") from None


def _capacity(document: bytes | None) -> NodeCapacity:
    try:
        values: dict[str, Any] = json.loads(document or b"")
        if values["format"] > _FORMAT:
            raise InvalidValue(f"it has format {values['format']}, from a newer GUACS; upgrade this one")
        host, cores, memory = values["host"], values["cores"], values["memory"]
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError):
        raise InvalidValue("it is not JSON with format, host, cores and memory") from None
    if not isinstance(host, str) or not all(isinstance(amount, int) and amount >= 0 for amount in (cores, memory)):
        raise InvalidValue("its host must be text, and its cores and memory whole numbers")
    return NodeCapacity(host, cores, memory, values.get("total_cores"), values.get("total_memory"))
