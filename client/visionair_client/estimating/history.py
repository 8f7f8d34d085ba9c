"""Estimates for the photos that a library keeps."""

from collections.abc import Sequence

from visionair_client.estimating.estimate import Estimate, bare_estimate
from visionair_client.estimating.view_estimator import ViewEstimator
from visionair_client.health.state import Health
from visionair_client.library.entry import Entry
from visionair_model.model.checkpoint import Checkpoint


def kept_estimates(
    photos: Sequence[Entry], sample: Sequence[Entry], checkpoint: Checkpoint, aqi_scale: str
) -> list[Estimate]:
    """For some photos of one view. One with a label is estimated without its own day's labels."""
    if not photos:
        return []
    kept = {entry.id: entry for entry in (*sample, *photos)}.values()
    view = ViewEstimator(checkpoint, photos[0].view, sorted(kept, key=lambda e: (e.day, e.id)))
    rows = checkpoint.spec.inputs.scaled(entry.values for entry in photos)
    in_doubt = [Health(entry.health).is_in_doubt for entry in photos]
    found = view.predict(rows, [entry.typical for entry in photos], in_doubt)
    # Calibrated on its own label, an estimate would flatter the model.
    fair = view.predictor.held_out
    labelled = (entry.id for entry in view.sound if entry.believed_pm25 is not None)
    fair_rows = {photo_id: row for row, photo_id in enumerate(labelled)}
    return [
        bare_estimate(entry.name, entry.conditions, fair, fair_rows[entry.id], aqi_scale)
        if entry.id in fair_rows and found.anchor(row) != "typical"
        else bare_estimate(entry.name, entry.conditions, found, row, aqi_scale)
        for row, entry in enumerate(photos)
    ]
