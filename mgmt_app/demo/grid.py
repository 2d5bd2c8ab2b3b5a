"""Three institutions, each with its service, its policies and its share of the captured logs."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import as_file, files
from pathlib import Path

from guacs.protocol.record import CORE_FIELDS
from mgmt_app.demo.local_site import PUBLISHER, LocalSite
from mgmt_app.demo.stage import Part, Stage

ZONE = "America/Sao_Paulo"
UNIVERSITY_A, COMPANY_B, COMPANY_C = "University A", "Company B", "Company C"
# A role that the companies add to University, so that the consortium can see its utilisation, waits and energy
PLANNER = "Planner"
_PLANNED_BY = ",".join([*(field.name for field in CORE_FIELDS), "Source", "Cluster", "SubmitTime", "Energy"])
_EXAMPLES = files("guacs.examples")
_TARIFFS = {UNIVERSITY_A: ("BRL", "0.08"), COMPANY_B: ("BRL", "0.21"), COMPANY_C: ("USD", "0.045")}
_OURGRID_LOGS = ("broker.log", "peer.log")
# The one OurGrid capture is cut between two jobs, so that each company has real logs and no job counts twice.
_HANDOVER = b"2026-12-25 12:29:10"
_ENTRY_START = re.compile(rb"^(?=\d{4}-\d\d-\d\d )", re.MULTILINE)
_FAILURE = b"Grid process FAILED"


def slug(name: str) -> str:
    return name.lower().replace(" ", "-")


def open_institution(stage: Stage, name: str, roles: Mapping[str, str]) -> LocalSite:
    """A running site with a publisher and these other callers. The companies let Enterprise subscribe."""
    site = LocalSite(stage, name, slug(name), ZONE)
    currency, core_hour = _TARIFFS[name]
    settings = site.folder / "guacs.toml"
    rate = f"[[tariffs.rates]]\nsince = 2000-01-01\ncore_hour = {core_hour}\n"
    settings.write_text(f'currency = "{currency}"\n{settings.read_text(encoding="utf-8")}\n{rate}', encoding="utf-8")
    if name != UNIVERSITY_A:
        policy = "enterprise.permissions.xml"
        (site.folder / "policies" / policy).write_bytes((_EXAMPLES / "policies" / policy).read_bytes())
    if any(PLANNER in each.split() for each in roles.values()):
        site.administer(("policy", "add-role", PLANNER, "--fields", _PLANNED_BY, "--subscribe", "JobStarted"))
    site.serve({PUBLISHER: "Publisher", **roles})
    return site


def publish_captures(stage: Stage, site: LocalSite) -> None:
    if site.name == UNIVERSITY_A:
        with as_file(_EXAMPLES / "logs" / "globus") as folder:
            stage.run("publish", "globus", folder, "--timezone", ZONE, environment=site.environment(PUBLISHER))
    else:
        logs = OurGridLogs.of(site)
        logs.write_until(None)
        stage.run("publish", "ourgrid", logs.folder, "--timezone", ZONE, environment=site.environment(PUBLISHER))


@dataclass
class OurGridLogs:
    """A company's logs, written out as its broker and peer once wrote them. Each entry begins with its time."""

    site: LocalSite
    folder: Path
    unwritten: dict[str, list[bytes]]

    @classmethod
    def of(cls, site: LocalSite) -> "OurGridLogs":
        unwritten = {}
        for name in _OURGRID_LOGS:
            entries = filter(None, _ENTRY_START.split((_EXAMPLES / "logs" / "ourgrid" / name).read_bytes()))
            unwritten[name] = [entry for entry in entries if (entry < _HANDOVER) == (site.name == COMPANY_B)]
        (site.folder / "logs").mkdir()
        return cls(site, site.folder / "logs", unwritten)

    @property
    def next_failure(self) -> bytes:
        return next(entry for entry in self.unwritten["broker.log"] if _FAILURE in entry)

    def write_until(self, end: bytes | None) -> None:
        """Append the entries that come before that one, or else all that are left."""
        for name, entries in self.unwritten.items():
            count = next((place for place, entry in enumerate(entries) if end and entry >= end), len(entries))
            with (self.folder / name).open("ab") as log:
                log.writelines(entries[:count])
            del entries[:count]

    def append_failure(self) -> None:
        """The broker's line, and the peer's accounting of that replica, which follows within the same second."""
        second = self.next_failure.partition(b",")[0]
        self.write_until(second + b",999")

    def follow(self, stage: Stage) -> Part:
        environment = self.site.environment(PUBLISHER)
        return stage.start("publish", "ourgrid", self.folder, "--timezone", ZONE, "--follow", environment=environment)
