"""`guacs bank`."""

from datetime import datetime
from pathlib import Path

import click

from guacs.admin.billing_commands import adjust, close, refund
from guacs.admin.explain_command import explain
from guacs.admin.grant_commands import grant, withdraw
from guacs.runtime.options import output_option, site_option


@click.group()
def bank() -> None:
    """Grant allowances, refund, adjust, and close months."""


bank.add_command(explain)
bank.add_command(grant)
bank.add_command(withdraw)
bank.add_command(refund)
bank.add_command(adjust)
bank.add_command(close)


@bank.command()
@site_option
@output_option()
def log(site_folder: Path, to: str) -> None:
    """List every entry: when, who, what and why."""
    from guacs.site import Site
    from guacs.store.bank import entries
    from guacs.tabular.output import write_rows

    with Site(site_folder) as site, site.database.read() as connection:
        rows = [(each.id, datetime.fromtimestamp(each.time, site.zone), *each[2:]) for each in entries.read(connection)]
    write_rows(["Entry", "When", "Who", "Kind", "Project", "What", "Why"], rows, to)
