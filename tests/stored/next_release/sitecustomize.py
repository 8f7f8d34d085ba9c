"""With this folder on PYTHONPATH, every process is a release that has changed the model."""

from visionair_model.model import spec
from visionair_model.model.inputs import Input, Inputs

first, *others = spec.CURRENT.inputs
spec.CURRENT = spec.ModelSpec(
    Inputs((first, Input("brightness", "sky", 120, 40), *others)),
    widths=tuple(units + 3 for units in spec.CURRENT.widths),
    feature_version=spec.CURRENT.feature_version + 1,
)

from visionair_client.features import observation  # noqa: E402


def with_brightness(frame, sky, measure=observation.photo_features):
    return measure(frame, sky) | {"brightness": float(frame.grey.mean())}


observation.photo_features = with_brightness
