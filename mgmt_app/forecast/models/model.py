"""A trained model, and its file: JSON that holds LightGBM's own text."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from lightgbm import Booster

from guacs.protocol.errors import GuacsError
from guacs.runtime.state_files import replace_text
from mgmt_app.forecast.models.acela import fit_acela
from mgmt_app.forecast.models.calibration import Calibration, Setting, calibrate
from mgmt_app.forecast.models.curves import fit_curves, predict_curves
from mgmt_app.forecast.models.features import Past
from mgmt_app.forecast.models.jobs import Jobs
from mgmt_app.forecast.models.pricing import LENGTH_POWER, Priced

_FORMAT = "guacs-forecast-model"
# The version also fixes the features and their order, since the trees know them only by position.
_VERSION = 2
_MAX_FILE = 20 << 20
_MIN_TO_TRAIN, _MIN_TO_SELECT = 400, 100


@dataclass(frozen=True)
class Model:
    """`method` is `guacs`, `acela`, or `rule` where the history was too short. `summary` is for people.

    `classes` has a log price and a patience for each, and the two fields before it serve the others. Version 1 had only
    those two.
    """

    method: str
    slo: float
    summary: str
    trees: str = ""
    last_arrival: float = 0
    log_price: float = 0
    patience: float = 1
    classes: dict[str, tuple[float, float]] = field(default_factory=dict)
    length_power: float = 0

    def calibration(self) -> Calibration:
        classes = {name: Setting(*each) for name, each in self.classes.items()}
        return Calibration(self.slo, classes, Setting(self.log_price, self.patience))

    def booster(self) -> Booster:
        return Booster(model_str=self.trees)


def fit_model(past: Past, train: Jobs, select: Jobs, method: str, slo: float, alpha: float) -> Model:
    if len(train) < _MIN_TO_TRAIN or len(select) < _MIN_TO_SELECT:
        return Model(
            "rule",
            slo,
            f"too little history for a model, which needs {_MIN_TO_TRAIN} jobs to train on and {_MIN_TO_SELECT} "
            f"later ones to select on; there were {len(train):,} and {len(select):,}.",
        )
    summary = f"trained on {len(train):,} jobs and selected on {len(select):,}"
    if method == "acela":
        best = fit_acela(past, train, select, slo, alpha)
        summary += f"; chose quantile {best.quantile:g}, on runs up to percentile {best.kept_percentile:g}."
        return Model(method, slo, summary, best.booster.model_to_string())
    booster = fit_curves(past, train)
    calibration = calibrate(select, Priced(predict_curves(booster, past, select)), slo)
    return Model(
        method,
        slo,
        f"{summary}.",
        booster.model_to_string(),
        last_arrival=float(select.arrival[-1]),
        log_price=calibration.others.level,
        patience=calibration.others.patience,
        classes=dict(calibration.classes),
        length_power=LENGTH_POWER,
    )


def save_model(model: Model, path: Path) -> None:
    """In one step, since a console may be reading the file."""
    content = asdict(model)
    document = {"format": _FORMAT, "version": _VERSION, "sha256": _digest(content), "model": content}
    replace_text(path, json.dumps(document, indent=1) + "\n", shared=True)


def load_model(path: Path) -> Model:
    remedy = "make one with `guacs forecast train`"
    try:
        document = json.loads(path.read_bytes()) if path.stat().st_size <= _MAX_FILE else None
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict) or document.get("format") != _FORMAT:
        raise GuacsError(f"{path} is not a forecast model, or is cut short; {remedy}")
    version, content = document.get("version"), document.get("model")
    if isinstance(version, int) and version > _VERSION:
        raise GuacsError(f"{path} has format version {version}, and this release reads up to {_VERSION}; upgrade GUACS")
    # LightGBM can end the process on damaged trees, so they must not reach it.
    if (
        version not in range(1, _VERSION + 1)
        or not isinstance(content, dict)
        or document.get("sha256") != _digest(content)
    ):
        raise GuacsError(f"{path} was damaged or edited after it was saved; {remedy}")
    return Model(**content)


def _digest(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
