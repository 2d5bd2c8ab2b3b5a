"""`guacs cluster`."""

from datetime import date, time
from decimal import Decimal
from pathlib import Path

import click

from guacs.protocol.errors import GuacsError, InvalidValue, quoted, suggestion
from guacs.runtime.options import output_option, site_option

_COUNT = click.IntRange(0, 2**31 - 1)
_RANGES = {"hepscore": ("0.001", "1000"), "pue": ("1", "10"), "carbon": ("0", "5000")}


@click.group()
def cluster() -> None:
    """Say what each cluster has installed, for utilisation and carbon. A running service follows at once."""


@cluster.command("set")
@click.argument("name")
@click.option("--since", metavar="DATE", help="From the start of this day, month or year. [default: always]")
@click.option("--cores", type=_COUNT, metavar="N", help="0 for a cluster that has been switched off.")
@click.option("--gpus", type=_COUNT, metavar="N")
@click.option("--hepscore", metavar="X", help="The benchmark of one core.")
@click.option("--pue", metavar="X", help="Power usage effectiveness, such as 1.4.")
@click.option("--carbon", metavar="GRAMS_PER_KWH", help="The carbon intensity of its electricity.")
@site_option
def set_cluster(name: str, since: str | None, site_folder: Path, **typed: int | str | None) -> None:
    """Say what was installed from a date on. A figure that is not given stays as it was.

    NAME is as `guacs report --by cluster` shows it.
    """
    from guacs.protocol.record import FIELD
    from guacs.site import Site
    from guacs.store import audit, clusters
    from guacs.store.history import names

    figures = {key: _figure(key, value) for key, value in typed.items() if value is not None}
    if not figures:
        raise click.UsageError("give --cores, --gpus, --hepscore, --pue or --carbon")
    if not (name := name.strip()) or FIELD["Cluster"].parse(name) != name or not name.isprintable():
        raise InvalidValue(f"a cluster's name is one line of text, unlike {quoted(name)}")
    day = _day(since)
    with Site(site_folder) as site:
        with site.database.write() as connection:
            clusters.save(connection, name, day, figures)
            details = (f"{key}: {value}" for key, value in {"since": day or "always", **figures}.items())
            audit.record_command(connection, "cluster set", "; ".join([name, *details]))
        with site.database.read() as connection:
            known = {name} if names.has_cluster(connection, name) else names.clusters(connection)
    if name not in known:
        advice = suggestion(name, sorted(known)) if known else "the history is empty"
        undoing = "Its size counts in the site's utilisation until `guacs cluster remove`."
        click.echo(f"Warning: no run is of the cluster {quoted(name)}; {advice}\n{undoing}", err=True)


@cluster.command()
@click.argument("name")
@click.option("--since", metavar="DATE", help="Only the entry of this date.")
@site_option
def remove(name: str, since: str | None, site_folder: Path) -> None:
    """Take back what was said of a cluster. Its runs stay. For one that was switched off, set --cores 0 instead."""
    from guacs.site import Site
    from guacs.store import audit, clusters

    day = _day(since)
    with Site(site_folder) as site, site.database.write() as connection:
        known = dict.fromkeys(each.cluster for each in clusters.installations(connection))
        if name not in known:
            raise GuacsError(f"nothing is set for {quoted(name)}" + (f"; {suggestion(name, known)}" if known else ""))
        if not clusters.remove(connection, name, day):
            raise GuacsError(f"{name} has no entry since {day}; `guacs cluster list` shows the dates")
        audit.record_command(connection, "cluster remove", name + (f"; since: {day}" if day else ""))


@cluster.command("list")
@site_option
@output_option()
def list_clusters(site_folder: Path, to: str) -> None:
    """List what holds for each cluster from each date."""
    from dataclasses import astuple

    from guacs.site import Site
    from guacs.store.clusters import installations
    from guacs.tabular.output import write_rows

    with Site(site_folder) as site, site.database.read() as connection:
        entries = map(astuple, installations(connection))
    rows = ((name, since and since.isoformat(), *figures) for name, since, *figures in entries)
    write_rows(("Cluster", "Since", "Cores", "Gpus", "Hepscore", "Pue", "Carbon"), rows, to)


def _figure(option: str, value: int | str) -> int | Decimal:
    from guacs.protocol.values import parse_money

    if isinstance(value, int):
        return value
    lowest, highest = _RANGES[option]
    try:
        number = parse_money(value.strip())
    except InvalidValue as error:
        raise click.BadParameter(f"{quoted(value)} {error}", param_hint=f"--{option}") from None
    if not Decimal(lowest) <= number <= Decimal(highest):
        raise click.BadParameter(f"{quoted(value)} is not from {lowest} to {highest}", param_hint=f"--{option}")
    return number


def _day(text: str | None) -> date | None:
    from guacs.protocol.selection import parse_bound

    if text is None:
        return None
    bound = parse_bound(text)
    if bound.tzinfo or bound.time() != time():
        raise InvalidValue(f"--since takes a day in the site's zone, such as {bound.date()}, and no time")
    return bound.date()
