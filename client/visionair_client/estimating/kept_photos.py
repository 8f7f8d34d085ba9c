"""Estimates for the photos that a library keeps."""

from collections.abc import Sequence

from visionair_client.estimating.estimate import Estimate, bare_estimate, refused_estimate
from visionair_client.estimating.view_estimator import ViewEstimator
from visionair_client.features.refusals import NO_DISTANCE
from visionair_client.health.state import Health
from visionair_client.health.veil import unveiled
from visionair_client.library.entry import Entry
from visionair_model.model.checkpoint import Checkpoint


def kept_estimates(
    photos: Sequence[Entry], sample: Sequence[Entry], checkpoint: Checkpoint, aqi_scale: str
) -> list[Estimate]:
    """Estimate some photos of one view. A labelled one is estimated without its day's labels.

    A photo in which even thick smoke might not show is refused, as it was when first estimated.
    """
    if not photos:
        return []
    kept = {entry.id: entry for entry in (*sample, *photos)}.values()
    view = ViewEstimator(checkpoint, photos[0].view, sorted(kept, key=lambda e: (e.day, e.id)))
    rows = checkpoint.spec.inputs.scaled(unveiled(one.values, one.health) for one in photos)
    in_doubt = [Health(entry.health).is_in_doubt for entry in photos]
    found = view.predict(rows, [entry.typical for entry in photos], in_doubt)
    # Calibrated on its own label, an estimate would flatter the model.
    held_out = view.held_out()
    held_out_rows = {entry.id: row for row, entry in enumerate(view.labelled)}

    def estimate(row: int, entry: Entry) -> Estimate:
        used, at = (
            (held_out, held_out_rows[entry.id]) if entry.id in held_out_rows else (found, row)
        )
        if found.blind[row] or used.blind[at]:
            return refused_estimate(entry.name, NO_DISTANCE, entry.conditions.taken_at)
        return bare_estimate(entry.name, entry.conditions, used, at, aqi_scale)

    return [estimate(row, entry) for row, entry in enumerate(photos)]
