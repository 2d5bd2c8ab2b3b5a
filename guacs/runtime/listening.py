"""Where a server is to listen."""

import ipaddress
import os
import socket
from typing import Any

from guacs.protocol.errors import GuacsError

_BACKLOG = 2048


class Address:
    def __init__(self, host: str, port: int) -> None:
        self.host, self._port = host, port
        try:
            family, _, _, _, where = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        except (OSError, UnicodeError) as error:
            raise GuacsError(f"cannot listen on {host}: {error}") from None
        self._family: socket.AddressFamily = family
        self._where: tuple[Any, ...] = where
        self.is_loopback = ipaddress.ip_address(where[0]).is_loopback

    def listen(self) -> socket.socket:
        try:
            listener = socket.create_server(self._where, family=self._family, backlog=_BACKLOG)
        except OSError as error:
            problem = f"cannot listen on {self.host} port {self._port}: {os.strerror(error.errno or 0)}"
            raise GuacsError(f"{problem}; choose another with --port") from None
        # Or each reply waits 40 ms for an acknowledgement
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener

    def origin(self, listener: socket.socket, *, tls: bool) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if tls else 'http'}://{host}:{listener.getsockname()[1]}"
