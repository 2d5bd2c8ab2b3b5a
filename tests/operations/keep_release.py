"""Keep a small sample, with made-up jobs, of everything that this release stores. Every later release must open it.

Run it once for each release that changes a stored format: python -m tests.operations.keep_release
"""

import contextlib
import json
import shutil
import tempfile
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from guacs.protocol.capacity import NodeCapacity
from guacs.protocol.executions import Execution
from guacs.protocol.monitoring import Monitoring
from guacs.protocol.record import FIELDS
from guacs.protocol.samples import Sample
from tests.mgmt_app.forecast.workload import saved, workload
from tests.publishers.logs import jobcomp
from tests.support.records import at, ended, event
from tests.support.site import Site, guacs
from tests.support.soap import call, subscribe

RELEASES = Path(__file__).with_name("releases")
PUBLISH = ("publish", "slurm", "jobcomp.log", "--timezone", "UTC", "--state", "state")
PREDICT = ("forecast", "predict", "--model", "model", "--history", "history.csv", "--field", "RequestedTime=7200")
# So that nothing expires as the sample grows old
_FOR_EVER = "[notifications]\nbacklog_hours = 1_000_000\n[samples]\nraw_days = 30_000\nkeep_days = 30_000"
_BOOKKEEPING = (
    "cluster set example --cores 64 --hepscore 12.5",
    "project set kinetics --unit Science/Chemistry --lead alice",
    "bank grant kinetics --core-hours 1000 --since 2026 --until 3000",
    "bank adjust kinetics --money -25 --reason Goodwill",
    "bank close 2026-03 --yes",
    "bank refund a --reason Outage",
)
_LISTS = ("cluster list", "project list", "bank log")
_BILLS = ("statement 2026-03", "statement 2026-04", "balance")


def keep():
    site = Site(Path("site"), timezone="America/Sao_Paulo")
    site.configure(_FOR_EVER)
    with site:
        client = site.client()
        point = call(site.url, site.token(), "<wsnt:CreatePullPoint/>").xpath("string(//wsa:Address)")
        subscribe(site, site.token(), point)
        client.publish([ended("a"), ended("a", queue="long"), event("JobStarted", "b", start_time=at(0), queue="q")])
        client.publish([ended("c", user_name="gone", grid_id=None)])
        guacs("forget", "gone", "--site", "site", "--yes")
        client.publish_capacity(NodeCapacity("node1", 4, 1 << 30))
        Monitoring(client).add_samples(Sample("node1", at(minute), "load", minute, 60) for minute in (1, 2, 3))
        Monitoring(client).add_executions([Execution(job_id="a", source="cluster", execution_id="0", start_time=at(0))])
        Path("jobcomp.log").write_text(jobcomp(1, 2))
        guacs(*PUBLISH, env=site.environment())
        facts = {"token": site.token(), "pull_point": point.rpartition("/")[2], "cursor": client.changes().cursor}
    facts["fields"] = len(FIELDS)
    site.log.unlink()
    facts["books"] = keep_books(site, facts["token"])
    guacs("database", "backup", "backup", "--site", "site")
    shutil.make_archive(str(RELEASES / "backups" / version("guacs")), "zip", "backup")
    shutil.rmtree("backup")
    guacs("forecast", "train", saved(Path("history.csv"), workload(2500)), "--model", "model")
    facts["arrival"] = datetime.now(UTC).isoformat(timespec="seconds")
    facts["forecast"] = guacs(*PREDICT, "--field", f"SubmitTime={facts['arrival']}", "--to", "json").stdout
    Path("facts.json").write_text(json.dumps(facts))


def keep_books(site, token):
    for change in _BOOKKEEPING:
        guacs(*change.split(), "--site", "site")
    with site:
        printed = books(site, token)
    site.log.unlink()
    return printed


def books(site, token):
    """What the commands print of clusters, projects and the bank."""
    local = [guacs(*command.split(), "--site", "site", "--to", "json") for command in _LISTS]
    asked = [guacs(*command.split(), "--url", site.url, "--token", token, "--to", "json") for command in _BILLS]
    return [[json.loads(line) for line in each.stdout.splitlines()] for each in local + asked]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        keep()
        print(shutil.make_archive(str(RELEASES / version("guacs")), "zip"))
