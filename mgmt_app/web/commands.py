"""`guacs console`."""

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
@click.option("--tls-cert", type=EXISTING_FILE, help="Serve https with this PEM certificate.")
@click.option("--tls-key", type=EXISTING_FILE, help="That certificate's key.")
@click.option("--allow-plain-http", is_flag=True, help="Serve without TLS beyond loopback.")
@federations_options
def console(
    federations: list["Federation"],
    host: str,
    port: int,
    login: bool,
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
    from mgmt_app.web.server import serve

    if tls_key and not tls_cert:
        raise click.UsageError("--tls-key needs --tls-cert")
    address = Address(host, port)
    if not (address.is_loopback or tls_cert or allow_plain_http):
        raise click.UsageError(
            f"people's tokens would cross the network in clear on {host}; "
            "add --tls-cert and --tls-key, or --allow-plain-http if a proxy provides TLS"
        )
    login = login or not address.is_loopback
    if login and len(federations) > 1:
        raise click.UsageError("with a login the console asks one home site, so give --federation once")
    with until_interrupted():
        serve(federations, address, tls_cert, tls_key, login=login)
