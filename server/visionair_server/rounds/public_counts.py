"""Histograms of the inputs that a real server may publish, since none comes from a device."""

from dataclasses import replace
from itertools import compress

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.conversion import converted_counts
from visionair_model.model.inputs import Inputs
from visionair_model.model.seen_inputs import INPUT_EDGES

FEDERATED = "federation at"
"""In a real server's checkpoint, `provenance.method` begins with this."""
# Inputs are scaled to a spread of about 1; this allows for other climates.
_ANY_INPUT = np.exp(-(((INPUT_EDGES[1:] + INPUT_EDGES[:-1]) / 2 / 1.5) ** 2) / 2)


def bell_counts(inputs: Inputs, photos: float) -> Floats:
    """Return counts as if so many photos had each input, in a wide normal distribution."""
    return np.tile(_ANY_INPUT * (photos / _ANY_INPUT.sum()), (len(inputs), 1)).astype(np.float32)


def public_counts(checkpoint: Checkpoint, start: Checkpoint) -> Floats:
    """Return counts for the converted `checkpoint`, from its server's first model.

    The first release put devices' histograms into checkpoints, so a start that came from another
    server gives way to the starter. An input that is new, or that only the devices taught the
    model, gets `bell_counts`: with no counts it would be hidden for good.
    """
    is_public = start.seen_inputs.photos > 0 and not start.provenance.method.startswith(FEDERATED)
    source = start if is_public else Checkpoint.load()
    new = checkpoint.up_to_date()
    counts = converted_counts(source.input_counts, source.spec, new.spec)
    unlearned = [*compress(checkpoint.spec.inputs, checkpoint.seen_inputs.unlearned)]
    in_use = np.array([item not in unlearned for item in new.spec.inputs])
    public = replace(new, input_counts=counts).seen_inputs
    bell = bell_counts(new.spec.inputs, public.photos)
    return np.asarray(
        np.where(public.unlearned[:, None], bell, counts) * in_use[:, None], np.float32
    )
