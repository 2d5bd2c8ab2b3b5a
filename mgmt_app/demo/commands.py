"""`guacs demo` and `guacs explore`."""

from pathlib import Path

import click

from guacs.runtime.options import EXISTING_FILE, zone_option
from guacs.runtime.signals import until_interrupted

_port_option = click.option(
    "--port", type=click.IntRange(0, 65535), help="The console's. [default: 8090, or any free one if that is taken]"
)
_browser_option = click.option("--no-browser", is_flag=True, help="Only print the console's address.")


@click.command()
@click.option("--tour", is_flag=True, help="Show the main job in the terminal, and exit.")
@click.option("--seed", default=1, show_default=True, help="Of the simulated campaign.")
@_port_option
@_browser_option
def demo(tour: bool, seed: int, port: int | None, no_browser: bool) -> None:
    """Run a grid of three institutions on this machine.

    Each has a real service, fed from captured Globus and OurGrid logs. The console also shows a simulated year of
    20,000 jobs, with units, grants, a closed month and one faulty host. New jobs keep arriving. Nothing is left behind.
    """
    from mgmt_app.demo.console import choose_port
    from mgmt_app.demo.show import show
    from mgmt_app.demo.stage import Stage
    from mgmt_app.demo.tour import Tour

    with until_interrupted(), Stage() as stage:
        if tour:
            Tour(stage).play()
            return
        show(stage, choose_port(port), seed, browse=not no_browser)
    if tour:
        raise click.Abort


@click.command()
@click.argument("format_name", metavar="FORMAT")
@click.argument("paths", metavar="PATH...", nargs=-1, type=click.Path(exists=True, allow_dash=True))
@zone_option("Of logs in local time, and of the console's days. The default is this machine's.")
@click.option("--source", metavar="NAME", help="The name of this scheduler instance.")
@click.option("--map", "maps", type=EXISTING_FILE, multiple=True, help="A grid-mapfile, or a table of projects.")
@click.option("--option", "options", metavar="NAME=VALUE", multiple=True, help="A setting of the format.")
@click.option("--since", metavar="DATE", help="Where asking sacct begins.")
@click.option(
    "--cores",
    type=click.IntRange(1, 2**31 - 1),
    metavar="N",
    help="The cluster's size, for utilisation. [default: an SWF header's]",
)
@_port_option
@_browser_option
def explore(
    format_name: str,
    paths: tuple[str, ...],
    timezone: str | None,
    source: str | None,
    maps: tuple[Path, ...],
    options: tuple[str, ...],
    since: str | None,
    cores: int | None,
    port: int | None,
    no_browser: bool,
) -> None:
    """Open the console on your own logs, with no set-up.

    FORMAT and PATH are as for `guacs publish`. The logs are only read, and nothing is kept or leaves this machine.
    """
    from importlib.metadata import entry_points

    from guacs.protocol.errors import quoted, suggestion
    from mgmt_app.demo.console import choose_port
    from mgmt_app.demo.explorer import explore_logs
    from mgmt_app.demo.stage import Stage

    if format_name.lower() not in (formats := sorted(entry_points(group="guacs.formats").names)):
        raise click.UsageError(f"{quoted(format_name)} is not a format; {suggestion(format_name, formats)}")
    given = [("timezone", timezone), ("source", source), ("since", since)]
    given += [*(("map", str(each)) for each in maps), *(("option", each) for each in options)]
    publishing = [*(f"--{name}={value}" for name, value in given if value), "--", format_name, *paths]
    sizes = {cores} if cores else entry_points(group="guacs.formats")[format_name.lower()].load().stated_cores(paths)
    with until_interrupted(), Stage() as stage:
        explore_logs(stage, publishing, timezone, sizes, choose_port(port), browse=not no_browser)
