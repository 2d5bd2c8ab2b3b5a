"""An administrator's commands. They run beside the database, and all but restore and move while the service runs."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from guacs.protocol.errors import GuacsError, counted, quoted, suggestion
from guacs.runtime.options import output_option, selection_options, site_option

if TYPE_CHECKING:
    from guacs.protocol.selection import Selection
    from guacs.site import Site
    from guacs.store.plans.scope import Scope

_yes_option = click.option("--yes", is_flag=True, help="Do it. Without this there is only a preview.")


@click.group()
def history() -> None:
    """Mend the history: delete, reprice, close runs, share a Source."""


@history.command()
@site_option
@output_option()
def sources(site_folder: Path, to: str) -> None:
    """List the Sources and the callers that may write to each."""
    from guacs.store.history.sources import writers
    from guacs.tabular.output import write_rows

    with _site(site_folder) as site, site.database.read() as connection:
        rows = [(name, " ".join(callers)) for name, callers in writers(connection).items()]
    write_rows(["Source", "Callers"], rows, to)


@history.command()
@click.argument("source")
@click.argument("caller")
@site_option
def share(source: str, caller: str, site_folder: Path) -> None:
    """Let one more caller publish under a Source."""
    from guacs.store import audit, callers, revocations
    from guacs.store.history import sources

    with _site(site_folder) as site:
        with site.database.write() as connection:
            for kind, name, known in (
                ("Source", source, list(sources.writers(connection))),
                ("caller", caller, list(callers.registrations(connection))),
            ):
                if name not in known:
                    advice = f"; {suggestion(name, known)}" if known else ""
                    raise GuacsError(f"there is no {kind} {quoted(name)}{advice}")
            sources.share(connection, source, caller)
            callers.new_edition(connection)
            audit.record_command(connection, "history share", f"Source: {source}; caller: {caller}")
        revocations.save(site.database, site.folder)
    click.echo(f"{caller} may now publish under {source}.", err=True)


@history.command()
@site_option
@selection_options
@_yes_option
def delete(site_folder: Path, selection: "Selection", yes: bool) -> None:
    """Delete a Source's records, so that its logs can be published afresh."""
    from guacs.store.history import amendments

    if not selection.source:
        raise click.UsageError("name the Source with --source; `guacs history sources` lists them")
    with _site(site_folder) as site:
        scope = _scope(site, selection)
        with site.database.read() as connection:
            ended = amendments.extent(connection, scope)
            begun = list(filter(scope.holds_start, amendments.open_runs_of(connection)))
        zone = selection.zone(site.zone)
        first, last = (datetime.fromtimestamp(end or 0, zone).date() for end in (ended.first_end, ended.last_end))
        records = counted(ended.runs, "record") + (f", which ended from {first} to {last}" if ended.runs else "")
        what = f"{records} ({ended.core_hours:,.1f} core-hours), and {counted(len(begun), 'open run')}"
        if yes:
            amendments.delete_runs(site.database, scope, _audited(site, "history delete", selection))
            with site.database.write() as connection:
                amendments.delete_open_runs(connection, begun)
    click.echo(f"Deleted {what}." if yes else f"This would delete {what}. Add --yes to do it.")


@history.command()
@site_option
@selection_options
@_yes_option
def reprice(site_folder: Path, selection: "Selection", yes: bool) -> None:
    """Apply today's tariffs to stored records. A Charge that came from a log stays."""
    from guacs.bank.pricing import pricing
    from guacs.protocol.values import format_decimal
    from guacs.store.history import amendments

    with _site(site_folder) as site:
        if (price := pricing(site)) is None:
            raise GuacsError("the site has no tariffs; add [[tariffs.rates]] to guacs.toml")
        scope = _scope(site, selection)
        entry = _audited(site, "history reprice", selection) if yes else None
        result = amendments.reprice(site.database, scope, price, entry)
    amounts = f"from {format_decimal(result.before)} to {format_decimal(result.after)} {site.currency}"
    what = f"{counted(result.runs, 'record')}, {amounts} in all"
    click.echo(f"Repriced {what}." if yes else f"This would reprice {what}. Add --yes to do it.")


@history.command()
@site_option
@click.option("--source", help="Only this Source.")
@output_option()
def running(site_folder: Path, source: str | None, to: str) -> None:
    """List the runs that have started and not ended."""
    from guacs.store.history.amendments import open_runs_of
    from guacs.tabular.output import write_records

    with _site(site_folder) as site, site.database.read() as connection:
        starts = open_runs_of(connection, source)
    write_records(starts, to)


@history.command()
@click.argument("job")
@site_option
@click.option("--source", help="Needed where several Sources have an open run of that JobId.")
@click.option("--cluster", help="Needed where several Clusters of one Source have one.")
@click.option("--status", type=click.Choice(["aborted", "failed", "completed"]), default="aborted", show_default=True)
@click.option("--end", metavar="TIME", help="When it ended. Without this it ends now, and its WallTime stays unknown.")
def close(job: str, site_folder: Path, source: str | None, cluster: str | None, status: str, end: str | None) -> None:
    """End a run whose end was never logged."""
    from guacs.bank.pricing import pricing
    from guacs.protocol.selection import parse_bound
    from guacs.store import audit
    from guacs.store.history import amendments

    with _site(site_folder) as site, site.database.write() as connection:
        starts = [each for each in amendments.open_runs_of(connection, source, job) if cluster in (None, each.cluster)]
        if not starts:
            raise GuacsError(f"job {quoted(job)} has no open run; `guacs history running` lists those that do")
        if len(starts) > 1:
            places = ", ".join(f"{s.source} ({s.cluster})" if s.cluster else str(s.source) for s in starts)
            raise GuacsError(f"job {quoted(job)} is open in {places}; give --source or --cluster")
        [start] = starts
        time = parse_bound(end) if end else datetime.now(UTC)
        time = time.replace(tzinfo=time.tzinfo or site.zone, microsecond=0).astimezone(UTC)
        wall_time = (time - start.start_time).total_seconds() if end and start.start_time else None
        amendments.close(connection, start._replace(end_time=time, wall_time=wall_time, status=status), pricing(site))
        audit.record_command(connection, "history close", f"JobId: {job}; Source: {start.source}", records=1)
    click.echo(f"Closed job {job} of {start.source} as {status}.", err=True)


@click.group()
def database() -> None:
    """Back up, restore, upgrade, or move to PostgreSQL."""


@database.command()
@click.argument("destination", type=click.Path(path_type=Path))
@site_option
def backup(destination: Path, site_folder: Path) -> None:
    """Copy the database, settings and policies into a new folder. The service may keep running."""
    from guacs.admin.backups import back_up

    with _site(site_folder) as site:
        click.echo(f"Backed up {counted(back_up(site, destination), 'record')} to {destination}.", err=True)


@database.command()
@click.argument("source", metavar="BACKUP", type=click.Path(exists=True, file_okay=False, path_type=Path))
@site_option
@click.option("--database", "url", metavar="URL", help="Restore into this database, and use it from now on.")
@click.option("--yes", is_flag=True, help="Replace a database that is in use.")
def restore(source: Path, site_folder: Path, url: str | None, yes: bool) -> None:
    """Bring a backup back, into a site or a new folder."""
    from guacs.admin import backups

    runs, is_same_site = backups.restore(source, site_folder, url, replace=yes)
    click.echo(f"Restored {counted(runs, 'record')}. Publish the logs written since the backup again.", err=True)
    if not is_same_site:
        advice = "repeat each `guacs caller`, `guacs project` and `guacs forget` since then"
        click.echo(
            f"Callers and names are as in the backup, since this folder knows nothing later: {advice}.", err=True
        )


@database.command()
@click.argument("url")
@site_option
def move(url: str, site_folder: Path) -> None:
    """Copy everything into an empty database, and use that one from now on."""
    from guacs.admin import backups

    with _site(site_folder) as site:
        click.echo(f"Moved {counted(backups.move(site, url), 'record')}. The old database is as it was.", err=True)


@database.command()
@site_option
def upgrade(site_folder: Path) -> None:
    """Migrate the database to this release now, rather than at the next start."""
    from guacs.store.schema import REVISIONS

    with _site(site_folder) as site:
        site.database.check()
    click.echo(f"The database is at version {REVISIONS[-1]}.", err=True)


def _site(folder: Path) -> "Site":
    from guacs.site import Site

    return Site(folder)


def _audited(site: "Site", command: str, selection: "Selection") -> int:
    """The audit entry of a command that is about to change the selected records."""
    from guacs.store import audit

    request = "; ".join(f"{name}: {value}" for name, value in selection.in_words().items())
    with site.database.write() as connection:
        return audit.record_command(connection, command, request)


def _scope(site: "Site", selection: "Selection") -> "Scope":
    from guacs.protocol.view import WHOLE_VIEW
    from guacs.store.plans.scope import Scope

    return Scope.of(WHOLE_VIEW, selection, site.database, site.zone)
