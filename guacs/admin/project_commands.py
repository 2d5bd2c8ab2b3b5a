"""`guacs project`."""

from pathlib import Path

import click

from guacs.protocol.errors import counted
from guacs.runtime.options import EXISTING_FILE, output_option, site_option


@click.group()
def project() -> None:
    """Say where each project belongs, and who leads it. A running service follows at once."""


@project.command("import")
@click.argument("file", type=EXISTING_FILE)
@click.option("--prune", is_flag=True, help="Also remove the projects that the file does not list.")
@site_option
def import_projects(file: Path, prune: bool, site_folder: Path) -> None:
    """Take a CSV file with the columns Project, Unit and Leads, all of it or none.

    Leads are logins, separated by spaces. An empty cell clears a value, and a missing column leaves it as it is.
    """
    from guacs.admin import projects
    from guacs.admin.projects_file import read_projects
    from guacs.site import Site

    with Site(site_folder) as site:
        entries = read_projects(file, _warn)
        done = projects.import_all(site, entries, _warn, prune=prune)
        for misgiving in projects.misgivings(site, [each.name for each in entries]):
            _warn(misgiving)
    click.echo(f"Read {counted(len(entries), 'project')}: {done.added:,} new, {done.changed:,} changed.", err=True)
    if done.unlisted:
        others = f"{counted(done.unlisted, 'project')} that the file does not list"
        click.echo(f"Removed {others}." if prune else f"Kept {others}, leads included; --prune removes such.", err=True)


@project.command("set")
@click.argument("name")
@click.option("--unit", metavar="UNIT", help="Its place in the institution, such as Science/Physics.")
@click.option("--lead", "--leads", "leads", metavar="LOGIN", multiple=True, help="Repeat it for several.")
@site_option
def set_project(name: str, unit: str | None, leads: tuple[str, ...], site_folder: Path) -> None:
    """Add or change one project. Each option given replaces its old values; "" clears."""
    from guacs.admin import projects
    from guacs.admin.projects_file import parse_entry
    from guacs.site import Site

    if unit is None and not leads:
        raise click.UsageError("give --unit or --lead")
    entry = parse_entry(name, unit, leads or None)
    with Site(site_folder) as site:
        projects.set_one(site, entry)
        for misgiving in projects.misgivings(site, [entry.name]):
            _warn(misgiving)


@project.command()
@click.argument("name")
@site_option
def remove(name: str, site_folder: Path) -> None:
    """Take back a project's unit and leads. Its runs stay."""
    from guacs.admin import projects
    from guacs.site import Site

    with Site(site_folder) as site:
        projects.remove(site, name)


@project.command("list")
@site_option
@output_option()
def list_projects(site_folder: Path, to: str) -> None:
    """List the projects. With --to csv, it is a file that `import` takes."""
    from guacs.site import Site
    from guacs.store.projects import listed
    from guacs.tabular.output import write_rows

    with Site(site_folder) as site, site.database.read() as connection:
        rows = [(each.name, each.unit, " ".join(each.leads) or None) for each in listed(connection).values()]
    write_rows(("Project", "Unit", "Leads"), rows, to)


def _warn(message: str) -> None:
    click.echo(f"Warning: {message}", err=True)
