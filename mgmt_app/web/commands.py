"""`guacs console`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from guacs.runtime.options import EXISTING_FILE
from mgmt_app.federation.options import federations_options

if TYPE_CHECKING:
    from mgmt_app.federation.sites import Federation


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="Beyond loopback, people must log in.")
@click.option("--port", type=click.IntRange(0, 65535), default=8090, show_default=True, help="0 takes a free one.")
@click.option("--login", is_flag=True, help="Demand a login on loopback too, as behind a proxy.")
@click.option(
    "--oidc-client", metavar="ID", help="Log people in by single sign-on. Any secret is in GUACS_OIDC_SECRET."
)
@click.option("--oidc-issuer", metavar="URL", help="Where they log in, instead of the home site's first issuer.")
@click.option("--oidc-scope", metavar="SCOPES", help="What to ask the issuer for, instead of `openid profile`.")
@click.option("--oidc-ca", type=EXISTING_FILE, help="Trust this CA for the issuer, instead of the system's.")
@click.option("--tls-cert", type=EXISTING_FILE, help="Serve https with this PEM certificate.")
@click.option("--tls-key", type=EXISTING_FILE, help="That certificate's key.")
@click.option("--allow-plain-http", is_flag=True, help="Serve without TLS beyond loopback.")
@federations_options
def console(
    federations: list["Federation"],
    host: str,
    port: int,
    login: bool,
    oidc_client: str | None,
    oidc_issuer: str | None,
    oidc_scope: str | None,
    oidc_ca: Path | None,
    tls_cert: Path | None,
    tls_key: Path | None,
    allow_plain_http: bool,
) -> None:
    """Show the federation in a browser.

    On loopback it shows what its own credentials may see, to whoever has the key in the address that it prints. With a
    login, it asks only the home site, with each person's own token.
    """
    from guacs.runtime.listening import Address
    from guacs.runtime.signals import until_interrupted
    from mgmt_app.web.access.sign_on import OidcClient
    from mgmt_app.web.server import serve

    if tls_key and not tls_cert:
        raise click.UsageError("--tls-key needs --tls-cert")
    address = Address(host, port)
    if not (address.is_loopback or tls_cert or allow_plain_http):
        raise click.UsageError(
            f"people's tokens would cross the network in clear on {host}; "
            "add --tls-cert and --tls-key, or --allow-plain-http if a proxy provides TLS"
        )
    oidc = None
    if oidc_client and oidc_client.strip():
        secret = os.environ.get("GUACS_OIDC_SECRET", "").strip()
        oidc = OidcClient(oidc_client.strip(), secret, oidc_issuer, oidc_ca, oidc_scope or OidcClient.scope)
    elif oidc_client is not None or oidc_issuer or oidc_scope or oidc_ca:
        raise click.UsageError("single sign-on needs --oidc-client, with the ID that the issuer gave the console")
    login = login or bool(oidc) or not address.is_loopback
    if login and len(federations) > 1:
        raise click.UsageError("with a login the console asks one home site, so give --federation once")
    with until_interrupted():
        serve(federations, address, tls_cert, tls_key, login=login, oidc=oidc)
