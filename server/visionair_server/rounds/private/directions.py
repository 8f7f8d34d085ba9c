"""Choosing the directions that a query asks about, on public photos alone.

Noise costs the same on every number, so few are sent (Yu et al. 2021, gradient embedding
perturbation). They are the directions in which whole rendered cities would most improve the
checkpoint, scaled so that a gradient along them is a Newton step.
"""

from dataclasses import dataclass

import numpy as np

from visionair_model.arrays import Floats, Ints
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.descent import Factors
from visionair_model.model.spec import MEMBERS
from visionair_model.model.trainer import row_gradients
from visionair_model.protocol.query import MAX_DIRECTIONS, TOWER_GROUPS, Directions, direct_size
from visionair_server.rounds.private.denoising import Expectation
from visionair_server.rounds.private.public_photos import PublicPhotos

# These were chosen on the rendered cities 0 and 201 to 203.
_ROWS, _HIDDEN_BASES = 4000, 16
# Added to the curvature, for the members and the last two towers. A bias has a fifth of it.
_RIDGES, _BIAS_RIDGE_SHARE = (0.03, 0.05, 0.05), 0.2
# A real city may differ in any direction, by this variance.
_UNFORESEEN = 0.008
_UNCLIPPED_SHARE = 0.1
_LEAST_DEVICE_SCATTER = 0.2


@dataclass(frozen=True, eq=False)
class Candidates:
    """Directions for a query, the best first. Along each, the loss's curvature is 1."""

    directions: Directions
    city_variances: Floats
    """The variance of the step that a whole city calls for."""
    camera_steps: Floats
    """Cameras x directions: what each public camera calls for."""

    def chosen(
        self, devices: int, weight: float, noise_variance: float
    ) -> tuple[Directions, Expectation]:
        """Return as many directions as lower the loss most, given a sum's weight and noise."""
        expectations = [self._expectation(count) for count in range(1, MAX_DIRECTIONS + 1)]
        best = max(
            expectations, key=lambda one: one.loss_reduction(devices, weight, noise_variance)
        )
        direct, mixtures, bases = self.directions
        first = (part[: len(best.city_variances)] for part in (direct, mixtures))
        return Directions(*(part.astype(np.float16) for part in (*first, bases))), best

    def _expectation(self, count: int) -> Expectation:
        steps, variances = self.camera_steps[:, :count], self.city_variances[:count]
        lengths = np.linalg.norm(steps, axis=1)
        clip_norm = float(np.quantile(lengths, _UNCLIPPED_SHARE))
        # Clipping also takes away the part of a change that lies along the vector itself.
        slope = float(np.mean(1 / np.maximum(lengths, clip_norm))) * (1 - 0.5 / count)
        scatter = np.maximum((steps**2).mean(axis=0) - variances, _LEAST_DEVICE_SCATTER * variances)
        return Expectation(variances.tolist(), scatter.tolist(), slope, clip_norm)


def candidates(checkpoint: Checkpoint, public: PublicPhotos, seed: int) -> Candidates:
    spec, rng = checkpoint.spec, np.random.default_rng(seed)
    rows, factors = row_gradients(checkpoint, public.examples, _ROWS, rng)
    bases, by_bases = _hidden_bases(factors, rng)
    gradients = np.hstack([_by_direct_paths(factors), by_bases])
    by_group = np.outer(_RIDGES, np.ones(direct_size(spec)))
    by_group[:, -len(spec.gates) :] *= _BIAS_RIDGE_SHARE
    ridges = np.append(by_group, [_RIDGES[0]] * _HIDDEN_BASES)

    curvature = (gradients.T @ gradients / _ROWS).astype(float)  # the empirical Fisher matrix
    (by_city, in_city), (by_camera, in_camera) = (
        _sums(gradients, groups[rows]) for groups in (public.city, public.camera)
    )
    # Products of different cameras of one city hold what they share, and none of their noise.
    shared = (by_city.T @ by_city - by_camera.T @ by_camera) / (
        in_city @ in_city - in_camera @ in_camera
    )
    whitening = np.linalg.inv(np.linalg.cholesky(curvature + np.diag(ridges))).T
    variances, axes = np.linalg.eigh(whitening.T @ (shared + _UNFORESEEN * curvature) @ whitening)
    best = (whitening @ axes[:, ::-1][:, :MAX_DIRECTIONS]).T
    direct = best[:, :-_HIDDEN_BASES].reshape(MAX_DIRECTIONS, len(_RIDGES), -1)
    return Candidates(
        Directions(direct, best[:, -_HIDDEN_BASES:], bases),
        np.maximum(variances[::-1][:MAX_DIRECTIONS], 1e-5),
        by_camera / in_camera[:, None] @ best.T,
    )


def _by_direct_paths(factors: Factors) -> Floats:
    """Return each row's gradient by the direct weights of each group of towers."""
    (columns, slopes), (ones, _) = factors["direct_kernel"], factors["direct_bias"]
    by_group = np.stack([slopes[group == TOWER_GROUPS].sum(axis=0) for group in set(TOWER_GROUPS)])
    products = np.einsum("ri,grj->rgij", np.hstack([columns, ones]), by_group)
    return np.asarray(products.reshape(len(columns), -1))


def _hidden_bases(factors: Factors, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Random sums of the rows' gradients (Halko et al. 2011), and each row's gradient by them."""
    layers = [
        (given[:MEMBERS] if given.ndim == 3 else given, slopes[:MEMBERS])
        for name, (given, slopes) in factors.items()
        if not name.startswith("direct")
    ]
    mixing = rng.normal(size=(_ROWS, 1, _HIDDEN_BASES)).astype(np.float32)
    sums = [
        given.mT @ (slopes[..., None] * mixing).reshape(MEMBERS, _ROWS, -1)
        for given, slopes in layers
    ]
    joined = np.hstack([one.reshape(MEMBERS, -1, _HIDDEN_BASES) for one in sums])
    unit_bases, _ = np.linalg.qr(joined.reshape(-1, _HIDDEN_BASES))
    bases = unit_bases.reshape(joined.shape) * MEMBERS**0.5  # of length 1 in each member
    ends = np.cumsum([one[0].size // _HIDDEN_BASES for one in sums])[:-1]
    by_bases = np.zeros((_ROWS, _HIDDEN_BASES), np.float32)
    for (given, slopes), part in zip(layers, np.split(bases, ends, axis=1), strict=True):
        moved = given @ part.reshape(MEMBERS, given.shape[-1], -1)
        by_bases += np.einsum("mrub,mru->rb", moved.reshape(*slopes.shape, -1), slopes)
    return bases.transpose(2, 0, 1), by_bases


def _sums(rows: Floats, groups: Ints) -> tuple[Floats, Ints]:
    """Return each group's sum of rows, and its number of rows."""
    is_in = groups == np.unique(groups)[:, None]
    return (is_in.astype(np.float32) @ rows).astype(float), is_in.sum(axis=1)
