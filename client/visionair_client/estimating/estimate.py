"""The answer for one photo."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from typing import Any

import numpy as np

from visionair_client.estimating.explanation import Explanation, explain
from visionair_client.estimating.predictor import Anchor, Prediction, Predictor
from visionair_client.estimating.verdict import Verdict, verdict_of
from visionair_client.estimating.view_calibration import DAYS_TO_CALIBRATE
from visionair_client.estimating.view_estimator import ViewEstimator
from visionair_client.features.observation import Observation
from visionair_client.features.refusals import NO_DISTANCE, Refusal
from visionair_client.health.framing import refusal_health
from visionair_client.health.state import HEALTHY, Health
from visionair_client.health.veil import unveiled
from visionair_client.library.details import is_fetched
from visionair_client.library.entry import Entry
from visionair_client.library.measured_photo import MeasuredPhoto
from visionair_client.library.sight import Sight
from visionair_client.library.summary import DoubtedLabels
from visionair_client.views.store import PHOTOS_FOR_A_VIEW
from visionair_data.photos.source import Source
from visionair_model.aqi import Aqi, aqi, unhealthy_from_pm25
from visionair_model.arrays import Floats
from visionair_model.conditions import Conditions
from visionair_model.errors import InputError
from visionair_model.estimator.distribution import HIGH, LOW, Distribution
from visionair_model.estimator.scale import to_log
from visionair_model.model.inputs import input_values

_NOVELTY_TO_WARN_OF = 0.25
_TO_OVERRULE = "To sharpen it: correct those labels, or `visionair trust` them if they are right."
_OLD_LEVEL = (
    "The level was learned before the camera was replaced or set up anew, so the interval is wider."
)
_INPUT_THAT_SHOWS = {"known views": "far_haze", "weather": "humidity_growth"}


@dataclass(frozen=True)
class Estimate:
    """PM2.5 in µg/m³ with its 90% interval, or the reason why there is none."""

    photo: str
    pm25: float | None = None
    low: float | None = None
    high: float | None = None
    aqi: Aqi | None = None
    taken_at: datetime | None = None
    features: dict[str, float] = field(default_factory=dict)
    refused: str | None = None
    view: str | None = None
    """`calibrated`, `known` or `unknown`."""
    warnings: list[str] = field(default_factory=list)
    """Reasons to doubt this estimate."""
    advice: list[str] = field(default_factory=list)
    """What would narrow the interval."""
    explanation: Explanation | None = None
    anchor: Anchor | None = None
    """What gives the estimate its level, if anything does."""
    times_usual_haze: float | None = None
    """The haze as a multiple of the view's usual, at a known view."""
    unhealthy_from_pm25: float | None = None
    """The scale's first limit that is unhealthy for anyone."""
    chance_unhealthy: float | None = None
    """The chance, from 0 to 1, that the air is at or above that limit."""
    conclusive: bool = False
    """Whether the interval supports showing `pm25` and `aqi` as the answer."""
    view_hidden: bool = False
    """Far more haze hides a known view than the estimate explains, as in rain or fog."""
    refusal_kind: str | None = None
    """A short name for `refused`, such as `night`."""
    health: Health = HEALTHY
    """The camera's health, as far as this photo shows it."""
    quantiles: tuple[float, ...] = ()
    """The values that 1, 5, 15, 30, 50, 70, 85, 95 and 99% of the distribution lie below."""
    at_least: bool = False
    """The haze has hidden the scenery, so `high` is no bound and `pm25` may be far too low."""
    sight: Sight | None = None
    """How well a known view shows the air."""

    @property
    def distribution(self) -> Distribution:
        if self.pm25 is None:
            raise InputError(f"{self.photo}: refused, so there is no verdict")
        return Distribution(np.array(self.pm25), np.array(self.quantiles))

    def verdict(self, aqi_scale: str) -> Verdict:
        """Return what to tell a person. A refused photo raises `InputError`."""
        about = self.anchor, self.times_usual_haze, aqi_scale
        return verdict_of(self.distribution, *about, view_hidden=self.view_hidden)

    def to_json(self) -> dict[str, Any]:
        """Return the fields as `estimate --json` prints them."""
        fields = asdict(self)
        fields["taken_at"] = self.taken_at and self.taken_at.isoformat()
        fields["quantiles"] = list(self.quantiles)
        if self.explanation:
            del fields["explanation"]["picture_png"]
        else:
            del fields["explanation"]
        return fields


def refused_estimate(name: str, refusal: Refusal, taken_at: datetime | None = None) -> Estimate:
    return Estimate(
        name,
        taken_at=taken_at,
        refused=str(refusal),
        refusal_kind=refusal.kind,
        health=refusal_health(refusal) or HEALTHY,
    )


def _bare_estimate(
    name: str, known: Conditions, found: Prediction, row: int, aqi_scale: str
) -> Estimate:
    """Return the estimate for one row of a prediction, without warnings or advice."""
    air = found.distribution.of_photo(row)
    pm25, quantiles = round(float(air.pm25), 1), air.quantiles.astype(float).round(1).tolist()
    is_known, is_hidden = found.is_known[row], bool(found.view_hidden[row])
    times_usual = np.exp(to_log(pm25) - found.calibration.prior.level[row])
    estimate = Estimate(
        photo=name,
        pm25=pm25,
        low=quantiles[LOW],
        high=quantiles[HIGH],
        quantiles=tuple(quantiles),
        at_least=bool(found.saturated[row]),
        aqi=aqi(pm25, aqi_scale),
        taken_at=known.taken_at,
        view="calibrated" if found.is_calibrated[row] else "known" if is_known else "unknown",
        anchor=found.anchor(row),
        times_usual_haze=round(float(times_usual), 2) if is_known and not is_hidden else None,
        unhealthy_from_pm25=unhealthy_from_pm25(aqi_scale),
        view_hidden=is_hidden,
    )
    verdict = estimate.verdict(aqi_scale)
    return replace(
        estimate, chance_unhealthy=verdict.chance_unhealthy, conclusive=verdict.lead == "number"
    )


def estimate_of(
    source: Source,
    seen: Observation,
    measured: MeasuredPhoto,
    view: ViewEstimator,
    doubted: Sequence[DoubtedLabels],
    aqi_scale: str,
    explained: bool = False,
    *,
    health: Health = HEALTHY,
    has_old_level: bool = False,
) -> Estimate:
    """Return the estimate for a measured photo, with its warnings and advice.

    `health` is what other frames have shown of the camera. A view `has_old_level` while most of the
    frames that anchor it are of an earlier camera.
    """
    name, predictor, known = source.name, view.predictor, seen.conditions
    values = input_values(measured.features, known)
    features = {key: round(values[key], 4) for key in predictor.inputs.names if key in values}
    if measured.refusal:
        return replace(refused_estimate(name, measured.refusal, known.taken_at), features=features)
    health = view.look.health(values) if health == HEALTHY else health

    def predict(rows: Floats) -> Prediction:
        typicals = [(known.typical_pm25, is_fetched(source, "typical_pm25"))] * len(rows)
        return view.predict(rows, typicals, [has_old_level or health.is_in_doubt] * len(rows))

    found = predict(inputs := predictor.inputs.scaled([unveiled(values, health.state)]))
    about: dict[str, Any] = {"features": features, "health": health, "sight": view.sight}
    if found.blind[0]:
        return replace(refused_estimate(name, NO_DISTANCE, known.taken_at), **about)
    warnings = [health.reason] if health.reason else []
    warnings += [_OLD_LEVEL] if has_old_level and not health.is_in_doubt else []
    return replace(
        _bare_estimate(name, known, found, 0, aqi_scale),
        **about,
        warnings=[*warnings, *map(str, doubted), *_warnings(predictor, found)],
        advice=[_TO_OVERRULE] * bool(doubted) + _advice(inputs, predictor, found),
        explanation=explain(seen, measured, predictor, inputs, predict) if explained else None,
    )


def kept_estimates(photos: Sequence[Entry], view: ViewEstimator, aqi_scale: str) -> list[Estimate]:
    """Estimate a view's kept photos. A labelled one is estimated without its own day's labels.

    A photo in which even thick smoke might not show is refused, as it was when first estimated.
    """
    rows = view.predictor.inputs.scaled(unveiled(one.values, one.health) for one in photos)
    in_doubt = [Health(entry.health).is_in_doubt for entry in photos]
    found, held_out = view.predict(rows, [one.typical for one in photos], in_doubt), view.held_out()
    labelled = {entry.id: (held_out, row) for row, entry in enumerate(view.labelled)}

    def estimate(row: int, entry: Entry) -> Estimate:
        used, at = labelled.get(entry.id, (found, row))
        if found.blind[row] or used.blind[at]:
            return refused_estimate(entry.name, NO_DISTANCE, entry.conditions.taken_at)
        return _bare_estimate(entry.name, entry.conditions, used, at, aqi_scale)

    return [estimate(row, entry) for row, entry in enumerate(photos)]


def _warnings(predictor: Predictor, found: Prediction) -> list[str]:
    warnings = []
    if predictor.checkpoint.provenance.synthetic:
        warnings.append("This model has only seen rendered scenes: its number is synthetic.")
    if found.novelty[0] > _NOVELTY_TO_WARN_OF:
        warnings.append(
            "The photo or its weather is unlike what the model trained on: go by the interval."
        )
    if found.evidence.log_pm25[0] > to_log(found.high[0]):
        warnings.append("Fog or rain may be fading the view as smog would.")
    return warnings


def _advice(inputs: Floats, predictor: Predictor, found: Prediction) -> list[str]:
    learned = ~predictor.checkpoint.seen_inputs.unlearned
    shown_by = _INPUT_THAT_SHOWS.items()
    knows = {thing for thing, name in shown_by if learned[predictor.inputs.named(name)].any()}
    has = [thing for thing, n in shown_by if not np.isnan(predictor.inputs.unscaled(inputs, n)[0])]
    advice = [
        f"This model never trained with {thing}, and ignores what was given."
        for thing in has
        if thing not in knows
    ]
    if found.anchor(0) is None and not found.has_typical[0]:
        advice.append(
            "To anchor it: give the place's usual level with --typical-pm25, or use "
            "--fetch-typical-pm25. A photo alone cannot tell far scenery from dirty air."
        )
    if not found.is_known[0] and "known views" in knows:
        advice.append(
            f"To sharpen it: `visionair add` {PHOTOS_FOR_A_VIEW} or more photos of this view."
        )
    if found.is_known[0] and not found.is_calibrated[0]:
        advice.append(
            f"To sharpen it: `visionair add --pm25` this view on {DAYS_TO_CALIBRATE} or more days, "
            "with a sensor's or a nearby station's reading."
        )
    if "weather" in knows and "weather" not in has:
        advice.append("To sharpen it: give --temperature-c and --humidity-pct, or --fetch-weather.")
    return advice
