"""What the institutions' administrators would have entered: clusters, units, grants, and closed months."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from guacs.protocol.record import Record
from mgmt_app.demo.campaign import CLUSTERS, LENGTH, MAIN_PROJECT, Job
from mgmt_app.demo.grid import COMPANY_B, COMPANY_C, UNIVERSITY_A, ZONE
from mgmt_app.demo.local_site import LocalSite
from mgmt_app.reports.steps import months_later

LEAD = "alice"
_PROJECTS = f"""Project,Unit,Leads
{MAIN_PROJECT},Life Sciences/Virology,{LEAD}
genomics,Life Sciences/Genetics,marta
climate,Physical Sciences/Earth,lucia
materials,Physical Sciences/Chemistry,sofia
drug-screening,Industry,bob
risk-analysis,Industry,chen
"""
# Of their stations' cores, those that they pledge to the grid. The university adds more for the campaign.
_CORES, _CORES_FOR_CAMPAIGN = {UNIVERSITY_A: 56, COMPANY_B: 32, COMPANY_C: 32}, 80
_CAPTURED = {UNIVERSITY_A: "globus", COMPANY_B: "ourgrid", COMPANY_C: "ourgrid"}
_GRANTED_AGO, _GRANTED_FOR = timedelta(days=120), timedelta(days=182)
# Each grant's project and option, and about how much of it has been used
_GRANTS = ((MAIN_PROJECT, "core-hours", 0.72), ("climate", "core-hours", 0.58), ("genomics", "money", 0.45))
_REAIS_PER_CORE_HOUR = 0.08


def describe(site: LocalSite, now: datetime) -> None:
    (site.folder / "projects.csv").write_text(_PROJECTS, encoding="utf-8")
    own = ("cluster", "set", CLUSTERS[site.name])
    commands = [
        ("project", "import", str(site.folder / "projects.csv")),
        (*own, f"--cores={_CORES[site.name]}", "--pue=1.4", "--carbon=95"),
        ("cluster", "set", _CAPTURED[site.name], "--cores=2"),  # the machine on which the real logs were captured
    ]
    if site.name == UNIVERSITY_A:
        commands.append((*own, f"--cores={_CORES_FOR_CAMPAIGN}", f"--since={now - LENGTH:%Y-%m-%d}"))
    site.administer(*commands)


def keep_accounts(site: LocalSite, history: Sequence[Job], now: datetime) -> None:
    """Once the site has its jobs."""
    since, month = now - _GRANTED_AGO, now.astimezone(ZoneInfo(ZONE)).replace(day=1)
    term = (f"--since={since:%Y-%m-%d}", f"--until={since + _GRANTED_FOR:%Y-%m-%d}")
    runs = [run for name, run in history if name == site.name and (run.end_time or now) > since]
    commands = [["bank", "close", f"{months_later(month, -back):%Y-%m}", "--yes"] for back in (2, 1)]
    for project, option, share in _GRANTS:
        used = core_hours(run for run in runs if run.project_name == project)
        amount = used * (_REAIS_PER_CORE_HOUR if option == "money" else 1) / share
        commands.append(["bank", "grant", project, f"--{option}={int(float(f'{amount:.2g}'))}", *term])
    site.administer(*commands)


def core_hours(runs: Iterable[Record]) -> float:
    return sum((run.wall_time or 0) * (run.processors or 0) for run in runs) / 3600
