"""Run the console under uvicorn."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import click
import uvicorn

from guacs.protocol.errors import GuacsError
from guacs.runtime.listening import Address
from mgmt_app.federation.sites import Federation
from mgmt_app.web.access.key import access_key
from mgmt_app.web.access.login import Logins
from mgmt_app.web.access.sign_on import OidcClient
from mgmt_app.web.app import application
from mgmt_app.web.user_context import OwnContexts

_SHUTDOWN_SECONDS = 2


def serve(
    federations: Sequence[Federation],
    address: Address,
    tls_cert: Path | None,
    tls_key: Path | None,
    *,
    login: bool,
    oidc: OidcClient | None = None,
) -> None:
    key = "" if login else access_key()
    with closing(Logins(federations[0], oidc) if login else OwnContexts(federations)) as contexts:
        config = uvicorn.Config(
            application(contexts, address.host, key),
            ssl_certfile=tls_cert,
            ssl_keyfile=tls_key,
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
            how = "by single sign-on" if oidc else "with their own tokens"
            rest = f" (people log in {how})" if login else f"?key={key} (Ctrl-C ends it)"
            click.echo(f"The console is at {address.origin(listener, tls=bool(tls_cert))}/{rest}", err=True)
            uvicorn.Server(config).run([listener])
