"""Read some months of the history once, and fill a spool for each kind of message."""

from collections import Counter
from collections.abc import Iterator, Mapping
from decimal import Decimal
from itertools import groupby

from guacs.protocol.client import Client
from guacs.protocol.errors import AccessDenied, counted, quoted
from guacs.protocol.record import Record
from guacs.protocol.selection import Selection, choices, zone_named
from mgmt_app.apel.jobs import Job, JobRecords, cluster_of, owner_of
from mgmt_app.apel.normalising import Hepscores
from mgmt_app.apel.spool import Spool
from mgmt_app.apel.summaries import MonthlySums

_USAGE = ("WallTime", "CpuTime", "Processors")


def fill(
    spools: Mapping[str, Spool], client: Client, selection: Selection, site: str, vos: Mapping[str, str]
) -> list[str]:
    """Returns what the operator should know of the figures."""
    disclosure, has_usage = client.disclosure(), set(spools) != {"sync"}
    # With no permission, the service's own refusal comes next.
    permission, notes = disclosure.permission(), []
    needed = [*(_USAGE if has_usage else ()), *(["ProjectName"] if vos else ())]
    if permission and (withheld := [name for name in needed if name not in permission.fields]):
        raise AccessDenied(f"the export needs {', '.join(withheld)}, which policy withholds from you")
    if permission and permission.row_rules:
        notes.append("Policy limits the runs that you see, and the messages count only those.")
    hepscores = Hepscores(client.benchmarks(), zone_named(disclosure.timezone)) if has_usage else None
    lacking, job_records = Counter[str](), JobRecords(site)
    clusters = set[str | None]()

    def jobs() -> Iterator[Job]:
        for record in client.records(selection):
            assert record.end_time  # every view of the history shows it
            clusters.add(cluster := cluster_of(record))
            # Sync messages have no use for a benchmark.
            hepscore = hepscores.at(cluster, record.end_time) if hepscores else Decimal(0)
            if hepscore is not None:
                lacking.update(_unknown(record) if has_usage else ())
                yield Job(record, record.end_time, owner_of(record, vos), hepscore)

    for (year, month), of_month in groupby(jobs(), lambda job: (job.end.year, job.end.month)):
        sums = MonthlySums(site, year, month)
        for job in of_month:
            sums.add(job)
            if "jobs" in spools:
                spools["jobs"].add(job_records.entry(job))
        for kind, entries in (("summary", sums.summaries), ("sync", sums.syncs)):
            for entry in entries() if kind in spools else ():
                spools[kind].add(entry)
    if hepscores:
        hepscores.require_all()
    idle = (name for name in choices(selection.cluster) if name not in clusters)
    notes += [f"No run of the cluster {quoted(name)} ended in those months." for name in idle]
    return notes + [f"{counted(runs, 'run')} with no {name} went as 0." for name, runs in lacking.items()]


def _unknown(record: Record) -> list[str]:
    """A job that never ran is known to have used nothing."""
    signs = record.start_time or record.cpu_time or record.status == "completed"
    if not (signs if record.wall_time is None else record.wall_time):
        return []
    values = (record.wall_time, record.cpu_time, record.processors)
    return [name for name, value in zip(_USAGE, values, strict=True) if value is None]
