"""From one's own logs to the console, through a site that lasts as long as the command."""

import time
from collections.abc import Sequence

import click

from guacs.protocol.errors import GuacsError
from mgmt_app.demo.console import present, start_console
from mgmt_app.demo.local_site import OPERATOR, PUBLISHER, LocalSite, toml_table, write_federation
from mgmt_app.demo.stage import Stage

_NAME = "Your logs"
_WRONG_USAGE = 2


def explore_logs(stage: Stage, publishing: Sequence[str], timezone: str | None, port: int, *, browse: bool) -> None:
    """`publishing` is what follows `guacs publish`."""
    site = LocalSite(stage, _NAME, "site", timezone)
    site.serve({PUBLISHER: "Publisher", OPERATOR: "Operator"})
    publisher = stage.start(
        "publish", "--no-notify", *publishing, environment=site.environment(PUBLISHER), attached=True
    )
    status = publisher.process.wait()
    if status == _WRONG_USAGE:
        raise click.exceptions.Exit(status)
    with site.client(OPERATOR) as client:
        sources = client.summarize(["Source"]).groups
        if not sources and not client.running_jobs():
            raise GuacsError("no job was read, so there is nothing to explore; check FORMAT and PATH")
    if status:
        click.echo("Some input was not read, as said above. The console shows the rest.", err=True)
    # Nothing more will come from a log that was read once.
    alerts = toml_table("[alerts]", retired_sources=[name for group in sources for name in group.keys if name])
    console = start_console(
        stage, [write_federation(stage.folder / "site.toml", _NAME, site.entry(OPERATOR), alerts)], port
    )
    present(console, browse=browse)
    while True:
        time.sleep(0.5)
        console.check_alive()
