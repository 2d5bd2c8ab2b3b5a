"""From one's own logs to the console, through a site that lasts as long as the command."""

import time
from collections.abc import Collection, Sequence

import click

from guacs.protocol.errors import GuacsError, counted, printable
from mgmt_app.demo.console import present, start_console
from mgmt_app.demo.local_site import OPERATOR, PUBLISHER, LocalSite, toml_table, write_federation
from mgmt_app.demo.stage import Stage

_NAME = "Your logs"
_WRONG_USAGE = 2


def explore_logs(
    stage: Stage, publishing: Sequence[str], timezone: str | None, sizes: Collection[int], port: int, *, browse: bool
) -> None:
    """`publishing` is what follows `guacs publish`, and `sizes` are what is said of the cluster's cores."""
    site = LocalSite(stage, _NAME, "site", timezone)
    site.serve({PUBLISHER: "Publisher", OPERATOR: "Operator"})
    publisher = stage.start(
        "publish", "--no-notify", *publishing, environment=site.environment(PUBLISHER), attached=True
    )
    status = publisher.process.wait()
    if status == _WRONG_USAGE:
        raise click.exceptions.Exit(status)
    with site.client(OPERATOR) as client:
        sources = client.summarize(["Source"], measures=["Jobs"], count_at="end").groups
        running = [job.record for job in client.running_jobs()]
        if not sources and not running:
            raise GuacsError("no job was read, so there is nothing to explore; check FORMAT and PATH")
        if sizes:
            clusters = {group.keys[0] for group in client.summarize(["cluster"], measures=["CoreHours"]).groups}
            clusters.update(each.cluster or each.source for each in running)
            _set_size(stage, site, sorted(filter(None, clusters)), sorted(sizes))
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


def _set_size(stage: Stage, site: LocalSite, clusters: Sequence[str], sizes: Sequence[int]) -> None:
    if len(sizes) > 1:
        doubt = f"the headers give {' and '.join(map(str, sizes))} processors; give --cores"
    elif len(clusters) > 1:
        doubt = f"one size cannot be that of {printable(' and '.join(clusters))}; explore one cluster's logs at a time"
    else:
        stage.run("cluster", "set", f"--cores={sizes[0]}", "--site", site.folder, "--", clusters[0])
        click.echo(f"Utilisation is of {counted(sizes[0], 'core')}.", err=True)
        return
    click.echo(f"Utilisation is not shown, as {doubt}.", err=True)
