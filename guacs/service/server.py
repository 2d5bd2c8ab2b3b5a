"""Run a site's service under uvicorn until it is told to stop."""

import asyncio
import gc
import logging
import os
import ssl
import sys

import h11
import uvicorn
from starlette.applications import Starlette
from uvicorn.protocols.http.h11_impl import H11Protocol

from guacs.operations.context import Context
from guacs.operations.housekeeping import background_work
from guacs.operations.settings import Tls
from guacs.protocol.errors import GuacsError
from guacs.runtime.listening import Address
from guacs.runtime.signals import on_stop
from guacs.service.api.problems import problem
from guacs.service.intake import CLIENT_CERTIFICATE, PATH
from guacs.service.web import application
from guacs.site import Site

logger = logging.getLogger(__name__)

_IDLE_SECONDS = 75
_SHUTDOWN_SECONDS = 10


class _Protocol(H11Protocol):
    """Shows the application the client's certificate, and drops a connection that never says anything.

    Not on httptools, which drops the body of a request that offers an upgrade to HTTP/2, as Java's clients do.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if tls := transport.get_extra_info("ssl_object"):
            self.app_state = {**self.app_state, CLIENT_CERTIFICATE: tls.getpeercert(binary_form=True)}
        self.timeout_keep_alive_task = self.loop.call_later(self.timeout_keep_alive, self.timeout_keep_alive_handler)

    def send_400_response(self, msg: str) -> None:
        cause = "the request is not valid HTTP, or its address and headers are past the limit of 64 KiB"
        reply = problem(400, cause, {"Connection": "close"})
        head = h11.Response(status_code=400, headers=reply.raw_headers, reason="Bad Request")
        for event in (head, h11.Data(bytes(reply.body)), h11.EndOfMessage()):
            self.transport.write(self.conn.send(event) or b"")
        self.transport.close()


def serve(site: Site, host: str, port: int, tls: Tls, *, allow_plain_http: bool) -> None:
    address = Address(host, port)
    if not (tls.cert or allow_plain_http or address.is_loopback):
        raise GuacsError(
            f"plain HTTP on {host} would show tokens and records to the network; "
            "give --tls-cert and --tls-key, or --allow-plain-http behind a proxy that adds TLS"
        )
    os.umask(0o077)  # DuckDB makes files of its own
    context = Context(site)
    config = _config(application(context), tls)
    listener = address.listen()
    _tune_interpreter()
    server = uvicorn.Server(config)
    # uvicorn raises the signal again once it has stopped, and there is still work to finish after that.
    on_stop(server.handle_exit)
    with background_work(context):
        logger.info("%s serves %s%s", site.name, address.origin(listener, tls=bool(tls.cert)), PATH)
        server.run([listener])
    logger.info("stopped")


def _config(web: Starlette, tls: Tls) -> uvicorn.Config:
    if not tls.cert and (tls.key or tls.client_ca):
        raise GuacsError("a TLS key or client CA needs the service's own certificate too; give --tls-cert")
    config = uvicorn.Config(
        web,
        http=_Protocol,
        ws="none",
        loop="asyncio",
        lifespan="off",
        log_config=None,
        log_level="warning",
        access_log=False,
        proxy_headers=False,  # the gate decides which proxies to believe
        server_header=False,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        ssl_certfile=tls.cert,
        ssl_keyfile=tls.key,
        ssl_ca_certs=tls.client_ca and str(tls.client_ca),
        ssl_cert_reqs=ssl.CERT_OPTIONAL if tls.client_ca else ssl.CERT_NONE,
    )
    try:
        config.load()
    except OSError as error:
        files = ", ".join(str(path) for path in (tls.cert, tls.key, tls.client_ca) if path)
        raise GuacsError(f"cannot load {files} as PEM certificates and key: {error.strerror}") from None
    if config.ssl and config.ssl.cert_store_stats()["crl"]:
        config.ssl.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
    return config


def _tune_interpreter() -> None:
    # A write gives up the interpreter at each SQL call, and would wait 5 ms each time for a busy reader to return it.
    sys.setswitchinterval(0.0005)
    # A batch makes many short-lived tuples and no cycles, so frequent collections only cost time.
    gc.freeze()
    gc.set_threshold(50_000)
