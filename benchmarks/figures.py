"""What a benchmark reports: a measurement beside its baseline from the same run."""

from dataclasses import dataclass
from pathlib import Path

SHARED = Path(__file__).resolve().parents[2] / "shared"


@dataclass(frozen=True)
class Figure:
    """The target bounds value / baseline, or the value itself where there is no baseline."""

    name: str
    value: float
    unit: str
    baseline: float | None = None
    baseline_name: str = ""
    at_most: float | None = None
    at_least: float | None = None

    @property
    def score(self) -> float:
        return self.value if self.baseline is None else self.value / self.baseline

    @property
    def verdict(self) -> str:
        if self.at_most is not None:
            return f"at most {self.at_most:g}: {'met' if self.score <= self.at_most else 'MISSED'}"
        if self.at_least is not None:
            return f"at least {self.at_least:g}: {'met' if self.score >= self.at_least else 'MISSED'}"
        return ""

    def __str__(self) -> str:
        parts = [f"{self.name}: {_rounded(self.value)} {self.unit}".rstrip()]
        if self.baseline is not None:
            parts += [f"{self.baseline_name}: {_rounded(self.baseline)}", f"ratio {_rounded(self.score)}"]
        return " | ".join(filter(None, [*parts, self.verdict]))


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 1000 else f"{number:.3g}"
