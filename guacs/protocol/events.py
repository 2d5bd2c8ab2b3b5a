"""What happens to a job, as publishers report it."""

from dataclasses import dataclass
from enum import StrEnum
from zoneinfo import ZoneInfo

from guacs.protocol.errors import InvalidValue, quoted
from guacs.protocol.record import Record
from guacs.protocol.values import format_time

JOB_HISTORY = "JobHistory"


class Topic(StrEnum):
    STARTED = "JobStarted"
    CURRENT_STATUS = "JobCurrentStatus"
    COMPLETED = "JobCompleted"
    ABORTED = "JobAborted"
    FAILED = "JobFailed"


STATUS_OF_TOPIC = {Topic.COMPLETED: "completed", Topic.ABORTED: "aborted", Topic.FAILED: "failed"}
TOPIC_OF_STATUS = {status: topic for topic, status in STATUS_OF_TOPIC.items()}


@dataclass(slots=True)
class Event:
    """A record under a topic. One that lacks what its topic needs cannot be built."""

    topic: Topic
    record: Record

    def __post_init__(self) -> None:
        record = self.record
        if not record.job_id:
            raise InvalidValue(f"{self.topic} needs a JobId")
        if status := STATUS_OF_TOPIC.get(self.topic):
            self._check_end(status)
        elif record.end_time or record.status:
            raise InvalidValue(f"{self.topic} takes no EndTime or Status: the job has not ended")
        elif self.topic is Topic.STARTED and record.start_time is None:
            raise InvalidValue(f"JobStarted of job {quoted(record.job_id)} needs a StartTime")

    def _check_end(self, status: str) -> None:
        record = self.record
        if record.end_time is None:
            raise InvalidValue(f"{self.topic} of job {quoted(record.job_id or '')} needs an EndTime")
        if record.start_time is not None and record.start_time > record.end_time:
            raise InvalidValue(
                f'EndTime "{format_time(record.end_time)}" is before StartTime "{format_time(record.start_time)}"'
            )
        if record.status is None:
            self.record = record._replace(status=status)
        elif record.status != status:
            raise InvalidValue(f"Status {quoted(record.status)} contradicts the topic {self.topic}")

    @classmethod
    def ended(cls, record: Record) -> "Event":
        """The end event that the record's Status calls for."""
        topic = TOPIC_OF_STATUS.get(record.status or "")
        if topic is None:
            raise InvalidValue(f"a finished job needs a Status: {', '.join(TOPIC_OF_STATUS)}")
        return cls(topic, record)

    @property
    def is_end(self) -> bool:
        return self.topic in STATUS_OF_TOPIC


@dataclass(frozen=True, slots=True)
class Reading:
    """How a publisher read the log that a request's events come from.

    `zone` is the one given to its local times. With `rough_times`, a job runs once, and its times and outcome depend
    on which of its logs were at hand.
    """

    zone: ZoneInfo | None = None
    rough_times: bool = False


@dataclass
class Checkpoint:
    """How a publisher learns that the site has lost what it once acknowledged, as after a restore.

    `mark` is the site's name for a moment of its history. Without one, `since` is a Unix time to go by.
    """

    mark: str = ""
    since: int | None = None
    is_lost: bool = False  # the site no longer has all that it had at the mark before this one

    def move_to(self, mark: str, *, is_lost: bool) -> None:
        self.mark, self.since, self.is_lost = mark, None, self.is_lost or is_lost


def known_zone(name: str | None) -> ZoneInfo | None:
    """None too for a name that only another machine knows."""
    try:
        return ZoneInfo(name) if name else None
    except (KeyError, ValueError, OSError):
        return None


@dataclass
class Receipt:
    """What a request did to the history."""

    added: int = 0
    corrected: int = 0
    unchanged: int = 0
