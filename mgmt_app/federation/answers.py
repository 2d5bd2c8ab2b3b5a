"""What the sites of a federation said, and what they did not."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Generic, TypeVar

from guacs.protocol.errors import AccessDenied, GuacsError, ServiceUnavailable

Value = TypeVar("Value")


class Cause(StrEnum):
    DOWN = "down"
    REFUSED = "refused"
    FAILED = "failed"  # any other error, such as an XPath that the site cannot read
    WITHHELD = "withheld"
    ROW_RULES = "row-rules"
    LACKING = "lacking"
    PSEUDONYMS = "pseudonyms"
    TIME_ZONES = "time-zones"
    OLDER_RELEASE = "older-release"
    IDLE = "idle"  # a site gives its size only for the periods in which it ran something


@dataclass(frozen=True)
class Gap:
    """One thing that an answer is missing. `message` is a sentence for people, and names the site.

    `sums` lists the sums that it touches; where it is empty, it touches the whole answer.
    """

    site: str | None
    cause: Cause
    message: str
    sums: tuple[str, ...] = ()
    error: GuacsError | None = field(default=None, compare=False)

    @property
    def loses_site(self) -> bool:
        return self.cause in (Cause.DOWN, Cause.REFUSED, Cause.FAILED)

    @classmethod
    def of_error(cls, site: str, error: GuacsError) -> "Gap":
        reason = str(error).rstrip(".")
        if isinstance(error, ServiceUnavailable):
            return cls(site, Cause.DOWN, f"{site} is down, and is left out: {reason}.", error=error)
        if isinstance(error, AccessDenied):
            return cls(site, Cause.REFUSED, f"{site} refused, and is left out: {reason}.", error=error)
        return cls(site, Cause.FAILED, f"{site} could not answer, and is left out: {reason}.", error=error)


@dataclass(frozen=True)
class Answer(Generic[Value]):
    """Show `gaps` wherever `value` is shown."""

    value: Value
    gaps: tuple[Gap, ...] = ()

    @property
    def missing_sites(self) -> list[str]:
        return list(dict.fromkeys(gap.site for gap in self.gaps if gap.site and gap.loses_site))

    def gaps_in(self, sums: Iterable[str]) -> list[Gap]:
        """The gaps that matter to someone who shows only these sums."""
        shown = set(sums)
        return [gap for gap in self.gaps if not gap.sums or shown.intersection(gap.sums)]
