"""`guacs bank explain`."""

from pathlib import Path

import click

from guacs.protocol.errors import GuacsError, quoted
from guacs.runtime.options import output_option, site_option


@click.command()
@click.argument("job")
@site_option
@click.option("--source", help="Only the runs of this Source.")
@output_option()
def explain(job: str, site_folder: Path, source: str | None, to: str) -> None:
    """Show the rates and quantities behind a job's Charge.

    Each finished run of the job gets a row for each price, one for their sum, and one for the Charge that is stored.
    """
    from guacs.bank.explanation import explained
    from guacs.bank.pricing import pricing
    from guacs.site import Site
    from guacs.store.history.ingest import runs_of_job
    from guacs.tabular.output import write_rows

    with Site(site_folder) as site, site.database.read() as connection:
        prices = pricing(site)
        runs = [run for run in runs_of_job(connection, job.strip()) if source in (None, run.record.source)]
    if not runs:
        raise GuacsError(f"job {quoted(job)} has no finished run{f' in {quoted(source)}' if source else ''}")
    rows = [(run.record.source, run.record.end_time, *line) for run in runs for line in explained(run, prices)]
    write_rows(["Source", "EndTime", "Item", "Quantity", "Price", "Amount", "Why"], rows, to)
