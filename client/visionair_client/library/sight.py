"""How well a view shows the air, as its owner is told."""

from dataclasses import dataclass
from typing import Literal, Self

from visionair_client.features.refusals import WHERE_TO_AIM
from visionair_model.aqi import unhealthy_from_pm25
from visionair_model.estimator.assumptions import CLEAN_AIR_PM25

Grade = Literal["good", "weak", "blind"]


@dataclass(frozen=True)
class Sight:
    grade: Grade
    """A good view could show unhealthy air, and a blind one could miss hazardous air."""
    detection_limit_pm25: float
    gain: float
    """The optical depth that 1 µg/m³ adds to its scenery."""
    noise: float
    """The standard deviation of one photo's evidence, in log(PM2.5 + 5)."""
    sentence: str

    @classmethod
    def of(cls, detection_limit_pm25: float, gain: float, noise: float, *, is_blind: bool) -> Self:
        least = f"about {float(f'{max(detection_limit_pm25, CLEAN_AIR_PM25):.1g}'):g} µg/m³"
        grade: Grade
        if is_blind:
            grade = "blind"
            sentence = f"This view is blind: even thick smoke might not show in it. {WHERE_TO_AIM}."
        elif detection_limit_pm25 >= unhealthy_from_pm25("us"):
            grade = "weak"
            sentence = (
                f"This view is weak: a change in PM2.5 of under {least} may not show. "
                f"{WHERE_TO_AIM}."
            )
        else:
            grade = "good"
            sentence = f"This view is good: it shows a change in PM2.5 of {least}."
        return cls(grade, round(detection_limit_pm25, 1), round(gain, 5), round(noise, 2), sentence)
