"""The commands that make and run a site."""

import logging
import shlex
from pathlib import Path

import click

from guacs.runtime.options import EXISTING_FILE, site_option, zone_option


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--name", required=True, help="What partners will call this site.")
@click.option("--database", metavar="URL", help="postgresql://USER@HOST/NAME, instead of a SQLite file in DIR.")
@zone_option("For the site's days and months. The default is this machine's.")
def init(folder: Path, name: str, database: str | None, timezone: str | None) -> None:
    """Create a site: its settings, policies and database."""
    from tzlocal import get_localzone_name

    from guacs.admin.new_site import create_site
    from guacs.settings import DEFAULT_DATABASE

    create_site(folder, name, timezone or get_localzone_name() or "UTC", database or DEFAULT_DATABASE)
    site = shlex.quote(str(folder))
    click.echo(
        f"Created {folder}. Next: guacs caller add NAME --role ROLE --site {site}; guacs serve --site {site}", err=True
    )


@click.command()
@site_option
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", default=8080, show_default=True, type=click.IntRange(0, 65535), help="0 takes any free port.")
@click.option("--tls-cert", type=EXISTING_FILE, help="Serve https with this certificate chain.")
@click.option("--tls-key", type=EXISTING_FILE, help="That certificate's key.")
@click.option("--tls-client-ca", type=EXISTING_FILE, help="Know callers by certificates that this CA signed.")
@click.option("--allow-plain-http", is_flag=True, help="Serve without TLS beyond loopback.")
@click.option("--verbose", is_flag=True, help="Also log each accepted write.")
def serve(
    site_folder: Path,
    host: str,
    port: int,
    tls_cert: Path | None,
    tls_key: Path | None,
    tls_client_ca: Path | None,
    allow_plain_http: bool,
    verbose: bool,
) -> None:
    """Run a site's service."""
    from guacs.operations.settings import Tls
    from guacs.service import server
    from guacs.site import Site

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    logging.getLogger("authz").setLevel(logging.INFO)
    logging.getLogger("guacs").setLevel(logging.DEBUG if verbose else logging.INFO)
    with Site(site_folder) as site:
        saved = site.settings("tls", Tls)
        tls = Tls(tls_cert or saved.cert, tls_key or saved.key, tls_client_ca or saved.client_ca)
        server.serve(site, host, port, tls, allow_plain_http=allow_plain_http)
