"""The console on the three institutions: their captured logs, and a simulated campaign that goes on live."""

import shlex
import time
from collections.abc import Mapping
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

import click

from guacs.protocol.events import Event
from guacs.protocol.monitoring import Monitoring
from mgmt_app.demo.campaign import LENGTH, MAIN_PROJECT, Campaign, Job
from mgmt_app.demo.console import present, start_console
from mgmt_app.demo.grid import COMPANY_B, COMPANY_C, PLANNER, UNIVERSITY_A, open_institution, publish_captures, slug
from mgmt_app.demo.live import LiveJobs
from mgmt_app.demo.local_site import OPERATOR, PUBLISHER, LocalSite, toml_table, write_federation
from mgmt_app.demo.office import LEAD, core_hours, describe, keep_accounts
from mgmt_app.demo.readings import readings
from mgmt_app.demo.stage import Stage
from mgmt_app.demo.steps import steps

_AS_UNIVERSITY, _AS_ENTERPRISE = slug(UNIVERSITY_A), slug(COMPANY_B)
_PARTNER = f"University --role {PLANNER}"
_CALLERS = {
    UNIVERSITY_A: {OPERATOR: "Operator", _AS_ENTERPRISE: "Enterprise", LEAD: f"Researcher --role Lead --user {LEAD}"},
    COMPANY_B: {OPERATOR: "Operator", _AS_UNIVERSITY: _PARTNER},
    COMPANY_C: {_AS_UNIVERSITY: _PARTNER, _AS_ENTERPRISE: "Enterprise"},
}
_SHARE_OF_QUOTA_SPENT = {MAIN_PROJECT: 0.93, "genomics": 0.55}
_EVENTS_PER_REQUEST = 2000
_STEP_SECONDS = 0.5
_SAMPLED, _SAMPLE_SECONDS = timedelta(hours=12), 120


def show(stage: Stage, port: int, seed: int, *, browse: bool) -> None:
    click.echo("Starting the services of University A, Company B and Company C on this machine.", err=True)
    opening = {name: stage.begin(open_institution, stage, name, roles) for name, roles in _CALLERS.items()}
    campaign = Campaign(datetime.now(UTC), seed)
    history, under_way = campaign.history(), campaign.under_way()
    history += campaign.steady_work()
    sites = {name: each.result() for name, each in opening.items()}
    click.echo(
        f"Publishing real Globus and OurGrid logs, and a simulated year of {len(history):,} jobs.",
        err=True,
    )
    loading = [stage.begin(publish_captures, stage, site) for site in sites.values()]
    loading += [stage.begin(_load, site, history, under_way, campaign.now) for site in sites.values()]
    loading += [stage.begin(describe, site, campaign.now) for site in sites.values()]
    views = _views(stage.folder, sites, _quotas(campaign, history))
    with ExitStack() as stack:
        live = LiveJobs(
            campaign, under_way, {name: stack.enter_context(site.client(PUBLISHER)) for name, site in sites.items()}
        )
        for each in loading:
            each.result()
        console = start_console(stage, views, port)
        keep_accounts(sites[UNIVERSITY_A], history, campaign.now)
        live.step()
        click.echo(
            f"\nIn another terminal, try:\n  export GUACS_FEDERATION={shlex.quote(str(views[0]))}\n"
            "  guacs report --by site,project\n  guacs alerts --all",
            err=True,
        )
        present(console, browse=browse)
        while True:
            time.sleep(_STEP_SECONDS)
            console.check_alive()
            live.step()


def _load(site: LocalSite, history: list[Job], under_way: list[Job], now: datetime) -> None:
    events = [Event.ended(job.record) for job in history if job.site == site.name]
    with site.client(PUBLISHER) as client:
        for first in range(0, len(events), _EVENTS_PER_REQUEST):
            client.publish(events[first : first + _EVENTS_PER_REQUEST], notify=False)
        monitoring = Monitoring(client)
        sampled = (each.record for each in events if (each.record.end_time or now) > now - _SAMPLED)
        monitoring.add_executions([step for run in sampled for step in steps(run)])
        monitoring.add_samples(readings(site.name, history + under_way, now - _SAMPLED, now, _SAMPLE_SECONDS))


def _quotas(campaign: Campaign, history: list[Job]) -> list[str]:
    since, until = (f"{campaign.now + offset:%Y-%m-%d}" for offset in (-LENGTH - timedelta(days=1), LENGTH))
    tables = []
    for project, share in _SHARE_OF_QUOTA_SPENT.items():
        runs = (job.record for job in history if job.record.project_name == project)
        runs = (run for run in runs if (run.end_time or campaign.now) > campaign.now - LENGTH - timedelta(days=1))
        limit = int(round(core_hours(runs) / share, -2))
        tables.append(toml_table("[[quota]]", project=project, core_hours=limit, since=since, until=until))
    return tables


def _views(folder: Path, sites: Mapping[str, LocalSite], quotas: list[str]) -> list[Path]:
    # The captures ended long ago, and their silence is no news.
    alerts = toml_table("[alerts]", retired_sources=["globus", "ourgrid"])
    views = []
    for home, own_quotas in ((UNIVERSITY_A, quotas), (COMPANY_B, [])):
        partners = [site.entry(slug(home)) for site in sites.values() if site.name != home]
        tables = [sites[home].entry(OPERATOR), *partners, *own_quotas, alerts]
        views.append(write_federation(folder / f"{slug(home)}.toml", f"{home}'s operator (simulated)", *tables))
    own = sites[UNIVERSITY_A].entry(LEAD)
    return [*views, write_federation(folder / f"{LEAD}.toml", f"{LEAD}, a project's lead (simulated)", own, alerts)]
