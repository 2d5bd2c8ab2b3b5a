"""`guacs caller`."""

from pathlib import Path
from typing import Any

import click

from guacs.runtime.options import Command, output_option, site_option


def _details(command: Command) -> Command:
    options = (
        click.option("--user", "login", metavar="LOGIN", help="The UserName that row rules take as the caller's own."),
        click.option("--notify", metavar="URL", multiple=True, help="A scheme, host and port for its notifications."),
        click.option("--subject", "subjects", metavar="DN", multiple=True, help="Know it by this TLS certificate."),
        click.option("--network", "networks", metavar="CIDR", multiple=True, help="Know it by coming from here."),
        site_option,
    )
    for option in reversed(options):
        command = option(command)
    return command


@click.group()
def caller() -> None:
    """Say who may call a site, and in which roles. A running service follows at once."""


@caller.command()
@click.argument("name")
@click.option("--role", "roles", metavar="ROLE", multiple=True, required=True, help="Repeat it for several roles.")
@click.option("--no-token", is_flag=True, help="Know it only by --subject or --network.")
@_details
def add(name: str, no_token: bool, site_folder: Path, **details: Any) -> None:
    """Add a caller, and print its token. The token cannot be shown again."""
    from guacs.access.callers import registry
    from guacs.site import Site

    with Site(site_folder) as site:
        if token := registry.add(site, name, with_token=not no_token, **details):
            click.echo(token)
        for misgiving in registry.misgivings(site, name.strip()):
            click.echo(f"Warning: {misgiving}", err=True)


@caller.command()
@click.argument("name")
@click.option("--role", "roles", metavar="ROLE", multiple=True, help="Repeat it for several roles.")
@_details
def change(name: str, site_folder: Path, **details: Any) -> None:
    """Change a caller, keeping its token and subscriptions. Each option given replaces its old values; "" clears."""
    from guacs.access.callers import registry
    from guacs.site import Site

    given = {key: value for key, value in details.items() if value not in (None, ())}
    if not given:
        raise click.UsageError("give --role, --user, --notify, --subject or --network")
    with Site(site_folder) as site:
        registry.change(site, name, **given)


@caller.command()
@click.argument("name")
@site_option
def rotate(name: str, site_folder: Path) -> None:
    """Print a new token. The old one stops working."""
    from guacs.access.callers import registry
    from guacs.site import Site

    with Site(site_folder) as site:
        click.echo(registry.rotate(site, name))


@caller.command()
@click.argument("name")
@site_option
def remove(name: str, site_folder: Path) -> None:
    """Remove a caller, with its subscriptions and the messages that wait for it."""
    from guacs.access.callers import registry
    from guacs.site import Site

    with Site(site_folder) as site:
        registry.remove(site, name)


@caller.command("list")
@site_option
@output_option()
def list_callers(site_folder: Path, to: str) -> None:
    """List the callers."""
    from guacs.site import Site
    from guacs.store.callers import registrations
    from guacs.tabular.output import write_rows

    with Site(site_folder) as site, site.database.read() as connection:
        everyone = registrations(connection).values()
    rows = (
        (
            each.name,
            " ".join(each.roles),
            each.login,
            bool(each.token_digest),
            "; ".join(each.subjects) or None,
            " ".join(each.networks) or None,
            " ".join(each.notify) or None,
        )
        for each in everyone
    )
    write_rows(("Name", "Roles", "User", "HasToken", "Subjects", "Networks", "Notify"), rows, to)
