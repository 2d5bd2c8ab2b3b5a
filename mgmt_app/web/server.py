"""Run the console under uvicorn."""

import ipaddress
import socket
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import click
import uvicorn

from guacs.protocol.errors import GuacsError
from mgmt_app.federation import Federation
from mgmt_app.web.app import application
from mgmt_app.web.desk import OwnDesks
from mgmt_app.web.login import Logins

_SHUTDOWN_SECONDS = 2


class Address:
    """Where the console is to listen."""

    def __init__(self, host: str, port: int, tls_cert: Path | None, tls_key: Path | None) -> None:
        self.host, self.tls_cert, self.tls_key = host, tls_cert, tls_key
        try:
            found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            raise GuacsError(f"--host {host} is not an address: {error}") from None
        family, _, _, _, where = found[0]
        self._family: socket.AddressFamily = family
        self._where: tuple[Any, ...] = where
        self.is_loopback = ipaddress.ip_address(self._where[0]).is_loopback

    def listen(self) -> socket.socket:
        try:
            listener = socket.create_server(self._where, family=self._family)
        except OSError as error:
            raise GuacsError(f"the console cannot listen: {error.strerror}; try another --port") from None
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener

    def url(self, port: int) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if self.tls_cert else 'http'}://{host}:{port}/"


def serve(federations: Sequence[Federation], address: Address, *, login: bool) -> None:
    with closing(Logins(federations[0]) if login else OwnDesks(federations)) as desks:
        config = uvicorn.Config(
            application(desks, address.host),
            ssl_certfile=address.tls_cert,
            ssl_keyfile=address.tls_key,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
            log_level="error",
            lifespan="off",
            proxy_headers=False,
            ws="none",
        )
        try:
            config.load()
        except OSError as error:
            raise GuacsError(f"--tls-cert and --tls-key are not a PEM certificate and its key: {error}") from None
        with address.listen() as listener:
            who = "people log in with their own tokens" if login else "Ctrl-C ends it"
            click.echo(f"The console is at {address.url(listener.getsockname()[1])} ({who})", err=True)
            uvicorn.Server(config).run([listener])
