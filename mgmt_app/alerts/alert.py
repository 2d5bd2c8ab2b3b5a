"""Something that an operator should look at."""

from dataclasses import dataclass
from datetime import datetime, tzinfo
from enum import StrEnum


class Kind(StrEnum):
    FAILING_HOST = "failing-host"
    LONG_JOB = "long-job"
    STALE_JOBS = "stale-jobs"
    SILENT_SOURCE = "silent-source"
    QUOTA = "quota"
    GRANT = "grant"


@dataclass(frozen=True)
class Alert:
    """`subject` is the host, JobId, Source, project or quota's holder. `site` is None for a federation's quota.

    `episode` tells apart the troubles of one subject, such as two runs of a job. Titles and evidence hold users' text.
    `source` is that of the jobs concerned, where it is known.
    """

    kind: Kind
    site: str | None
    subject: str
    title: str
    evidence: str
    episode: str = ""
    source: str | None = None

    @property
    def identity(self) -> tuple[str, str, str, str]:
        """The same for as long as the trouble lasts."""
        return self.kind, self.site or "", self.subject, self.episode


def clock_time(moment: datetime, zone: tzinfo) -> str:
    return f"{moment.astimezone(zone):%Y-%m-%d %H:%M %Z}"
