"""Which of the console's quotas a person may see. A quota names its holder, so policy must show them that holder."""

from dataclasses import replace

from guacs.protocol.disclosure import Disclosure
from mgmt_app.federation.settings import FederationSettings, Quota
from mgmt_app.federation.sites import Member

_HOLDERS = {"UserName": "user", "GridId": "grid_id", "ProjectName": "project"}


def quotas_for(settings: FederationSettings, home: Member, disclosure: Disclosure) -> tuple[Quota, ...]:
    """Each lists all of its sites, so that what the home site alone has counted is known for a lower bound."""
    if not (permission := disclosure.permission()):
        return ()
    clear = {name for name in _HOLDERS if name in permission.fields and name not in permission.pseudonyms}
    everywhere = tuple(site.name for site in settings.sites)
    quotas = [replace(quota, sites=quota.sites or everywhere) for quota in settings.quotas]
    quotas = [quota for quota in quotas if home.name in quota.sites and _holder(quota).keys() <= clear]
    if not permission.row_rules:
        return tuple(quotas)
    seen = {
        keys: {group.keys for group in home.client.summarize(keys, measures=["Jobs", "RunningJobs"]).groups}
        for keys in {tuple(_holder(quota)) for quota in quotas}
    }
    return tuple(quota for quota in quotas if tuple((holder := _holder(quota)).values()) in seen[tuple(holder)])


def _holder(quota: Quota) -> dict[str, str]:
    return {name: value for name, attribute in _HOLDERS.items() if (value := getattr(quota, attribute))}
