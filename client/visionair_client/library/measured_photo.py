"""A photo as a library sees it, whether it is kept there or only asked about."""

from dataclasses import dataclass

from visionair_client.features.refusals import Refusal
from visionair_client.views.view import View
from visionair_model.arrays import Floats


@dataclass(frozen=True, eq=False)
class MeasuredPhoto:
    features: dict[str, float]
    """The photo's features, with its view features if it shows a known view."""
    view_id: int | None = None
    refusal: Refusal | None = None
    view: View | None = None
    placement: Floats | None = None
    """The photo's homography onto `view`. Both are set only for a photo that was just measured."""
