"""`guacs audit`."""

from datetime import UTC, datetime
from pathlib import Path

import click

from guacs.runtime.options import output_option, site_option

_COLUMNS = ("Time", "Caller", "Address", "Operation", "Records", "Request", "Refusal", "Fields")


@click.command()
@click.option("--caller", "name", metavar="NAME", help="Only this caller; an unknown one is `anonymous`.")
@click.option("--operation", help="Only this operation, such as QueryResourceProperties.")
@click.option("--field", help="Only where this field left.")
@click.option("--refused/--allowed", default=None, help="Only refusals, or only the rest.")
@click.option("--since", metavar="DATE", help="Then or later.")
@click.option("--until", metavar="DATE", help="Before then.")
@click.option("--timezone", metavar="ZONE", help="The zone of those dates, instead of the site's.")
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="Only the latest N.")
@site_option
@output_option()
def audit(
    name: str | None,
    operation: str | None,
    field: str | None,
    refused: bool | None,
    since: str | None,
    until: str | None,
    timezone: str | None,
    limit: int | None,
    site_folder: Path,
    to: str,
) -> None:
    """Show who asked for what, and how much they were given."""
    from guacs.protocol.errors import InvalidValue
    from guacs.protocol.record import field_named
    from guacs.protocol.selection import Selection, parse_bound
    from guacs.site import Site
    from guacs.store.audit import Filter, entries
    from guacs.tabular.output import write_rows

    with Site(site_folder) as site:
        try:
            start, end = (parse_bound(text) if text else None for text in (since, until))
            period = Selection(since=start, until=end, timezone=timezone).period(site.zone)
            wanted = Filter(name, operation, field and field_named(field).name, refused, *period)
        except InvalidValue as error:
            raise click.UsageError(str(error)) from None
        rows = (
            (
                datetime.fromtimestamp(each.time, UTC),
                each.caller or None,
                each.address,
                each.operation,
                each.records,
                each.request or None,
                each.refusal,
                each.fields or None,
            )
            for each in entries(site.database, wanted, last=limit)
        )
        write_rows(_COLUMNS, rows, to)
