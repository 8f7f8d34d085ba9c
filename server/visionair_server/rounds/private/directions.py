"""Choosing the directions that a query asks about, on public photos alone.

Noise costs the same on every number, so few are sent (Yu et al. 2021, gradient embedding
perturbation). They are the principal axes of a prior over the step that a city calls for, scaled so
that a gradient along them is a Newton step.

The work is done in a subspace. Its *coordinates* are the direct weights of each group of towers,
and then the *bases*, which are a few fixed steps of the members' hidden layers.
"""

from dataclasses import dataclass

import numpy as np

from visionair_model.arrays import Floats, Ints
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.descent import Factors, output_gradients
from visionair_model.model.network import design, physical_weights
from visionair_model.model.spec import MEMBERS, ModelSpec
from visionair_model.model.trainer import row_gradients
from visionair_model.protocol.query import MAX_DIRECTIONS, TOWER_GROUPS, Directions, direct_size
from visionair_server.rounds.private.denoising import StepPrior
from visionair_server.rounds.public_photos import PublicPhotos, as_single_photos

_GROUPS = np.unique(TOWER_GROUPS)
# These numbers were chosen on the rendered cities that `benchmarks/deployed.py` names.
_ROWS, _HIDDEN_BASES = 6000, 16
# Each group of towers adds a ridge to the curvature of its direct weights, and less to its biases.
_RIDGES, _BIAS_RIDGE_SHARE = np.array([0.03, 0.05, 0.05]), 0.2
# A long step of the hidden layers bends the answer where there are few photos, as in a fire.
_HIDDEN_RIDGE = 0.5
# With six cameras in each, most of what seems to set the public cities apart is sampling noise.
_CITY_COVARIANCE_SHARE = 0.15
# A real city's gradient may also differ in any direction, by this share of one photo's variance.
_UNFORESEEN_VARIANCE = 0.004
# The prior's standard deviations along the last steps, the physical slopes, and a weather slope.
_REPEAT_SPREAD, _PHYSICAL_SPREAD, _WEATHER_SLOPE_SPREAD = 1.2, 0.3, 0.08
# In the haziest photos, a change of each tower's output is penalised at these rates.
_HAZY_OUTPUT_RATES = np.array([*[0.7 / MEMBERS] * MEMBERS, 0.7, 0.3])
# A first model adds that penalty to the curvature once for every so many photos that trained it.
_PHOTOS_A_PENALTY = 400
# A public device has this many photos. The clip norm leaves this share of such devices unclipped.
_PHOTOS_A_DEVICE, _UNCLIPPED_SHARE = 10, 0.1


@dataclass(frozen=True, eq=False)
class Candidates:
    """Directions for a query, the best first. Along each, the loss's curvature is 1."""

    directions: Directions
    city_variances: Floats
    """The prior variance of the step that a whole city calls for."""
    device_steps: Floats
    """The steps that public devices call for, as devices x directions."""

    def chosen(
        self, devices: int, total_length: float, noise_variance: float
    ) -> tuple[Directions, StepPrior]:
        """Return the leading directions, as many as lower the expected loss most, with a prior."""
        priors = [self._prior(count) for count in range(1, len(self.city_variances) + 1)]
        best = max(
            priors, key=lambda one: one.loss_reduction(devices, total_length, noise_variance)
        )
        direct, mixtures, bases = self.directions
        first = (part[: len(best.city_variances)] for part in (direct, mixtures))
        return Directions(*(part.astype(np.float16) for part in (*first, bases))), best

    def _prior(self, count: int) -> StepPrior:
        steps, variances = self.device_steps[:, :count], self.city_variances[:count]
        lengths = np.linalg.norm(steps, axis=1)
        clip_norm = float(np.quantile(lengths, _UNCLIPPED_SHARE))
        # Clipping also takes away the part of a change that lies along the vector itself.
        slope = float(np.mean(1 / np.maximum(lengths, clip_norm))) * (1 - 0.5 / count)
        return StepPrior(variances.tolist(), steps.var(axis=0).tolist(), slope, clip_norm)


def candidates(
    checkpoint: Checkpoint,
    public: PublicPhotos,
    seed: int,
    earlier: Checkpoint | None = None,
    first_model_photos: float = 0,
) -> Candidates:
    """Return the best directions in which to move `checkpoint`, judging by the public photos.

    The steps since the checkpoint `earlier`, if there is one, are asked about again.
    """
    spec, rng = checkpoint.spec, np.random.default_rng(seed)
    rows, factors = row_gradients(checkpoint, public.examples, _ROWS, rng)
    bases = _hidden_bases(factors, rng)
    gradients = _by_coordinates(factors, bases)
    is_bias = np.arange(direct_size(spec)) >= direct_size(spec) - len(spec.gates)
    direct_ridges = np.outer(_RIDGES, np.where(is_bias, _BIAS_RIDGE_SHARE, 1))
    fisher = _second_moment(gradients)
    curvature = fisher + np.diag(np.append(direct_ridges, [_HIDDEN_RIDGE] * _HIDDEN_BASES))

    # A city's mean gradient is that of all cities, plus a part of its own.
    common = _second_moment(gradients.mean(axis=0, keepdims=True))
    by_city = _shared_within_cities(gradients, public.city[rows], public.camera[rows]) - common
    own = _CITY_COVARIANCE_SHARE * by_city + _UNFORESEEN_VARIANCE * fisher
    # The few photos of thick haze decide the largest errors, and hardly show in the curvature.
    # So the prior is narrow wherever noise would change what the network says of them.
    on_haziest, on_usual = (
        _effects(checkpoint, design(spec.inputs, one, checkpoint.seen_inputs.unlearned), bases)
        for one in public.haziest_and_usual()
    )
    damping = np.linalg.solve(curvature + _leverage(on_haziest, spec), curvature)
    extra = _extra_prior_steps(checkpoint, earlier or checkpoint) @ curvature
    covariance = common + extra.T @ extra + damping.T @ own @ damping
    # A trained model knows more of thick haze than a year's sums can tell, so steps avoid it too.
    if first_model_photos:
        # Calibration removes a change of level at a known view, but not at an unknown one.
        calibrated = on_haziest - on_usual.mean(axis=0) * (_group_of_coordinates(spec) == 0)
        columns = as_single_photos(checkpoint, public.haziest_and_usual()[0])
        for effects in (calibrated, _effects(checkpoint, columns, bases)):
            curvature += first_model_photos / _PHOTOS_A_PENALTY * _leverage(effects, spec)

    # Solve the generalised eigenproblem of the gradient's covariance and the curvature.
    whitening = np.linalg.inv(np.linalg.cholesky(curvature)).T
    variances, axes = np.linalg.eigh(whitening.T @ covariance @ whitening)
    best = (whitening @ axes[:, ::-1][:, :MAX_DIRECTIONS]).T
    # An eigenvector's sign is arbitrary, and one seed should give one result on any machine.
    best *= np.sign(best.sum(axis=1, keepdims=True))
    direct = best[:, :-_HIDDEN_BASES].reshape(len(best), len(_GROUPS), -1)
    by_camera = gradients[np.argsort(public.camera[rows], kind="stable")]
    by_device = by_camera.reshape(-1, _PHOTOS_A_DEVICE, len(curvature)).mean(axis=1)
    return Candidates(
        Directions(direct, best[:, -_HIDDEN_BASES:], bases.transpose(2, 0, 1)),
        np.maximum(variances[::-1][:MAX_DIRECTIONS], 1e-5),
        by_device @ best.T,
    )


def _extra_prior_steps(checkpoint: Checkpoint, earlier: Checkpoint) -> Floats:
    """Return steps that a city may call for though no rendered one does, as steps x coordinates.

    Each is one standard deviation long. The last steps may have stopped short, or followed noise.
    And each city's particles make more or less haze, and weather acts differently on them.
    """
    spec = checkpoint.spec
    moved = (checkpoint.weights - earlier.weights)[:, -direct_size(spec) :]
    by_group = [moved[group == TOWER_GROUPS].mean(axis=0) for group in _GROUPS]
    repeated = np.append(by_group, np.zeros(_HIDDEN_BASES))
    weather = np.flatnonzero([item.block == "weather" for item in spec.network_inputs])
    # The first two gates are those of known and of unknown views, and the slope is one for both.
    by_weather = sum(np.eye(len(repeated))[weather * len(spec.gates) + gate] for gate in (0, 1))
    physical = np.zeros(len(repeated))
    physical[: direct_size(spec)] = physical_weights(spec)[0, -direct_size(spec) :]
    return np.vstack(
        [_REPEAT_SPREAD * repeated, _PHYSICAL_SPREAD * physical, _WEATHER_SLOPE_SPREAD * by_weather]
    )


def _hidden_layers(factors: Factors) -> list[tuple[Floats, Floats]]:
    """Return the factors of the members' hidden layers."""
    return [
        (given[:MEMBERS] if given.ndim == 3 else given, slopes[:MEMBERS])
        for name, (given, slopes) in factors.items()
        if not name.startswith("direct")
    ]


def _hidden_bases(factors: Factors, rng: np.random.Generator) -> Floats:
    """Return random sums of the rows' gradients (Halko et al. 2011), as members x weights x bases.

    They are orthogonal, and about as long as 1 in each member.
    """
    mixing = rng.normal(size=(_ROWS, 1, _HIDDEN_BASES)).astype(np.float32)
    sums = [
        given.mT @ (slopes[..., None] * mixing).reshape(MEMBERS, _ROWS, -1)
        for given, slopes in _hidden_layers(factors)
    ]
    joined = np.hstack([one.reshape(MEMBERS, -1, _HIDDEN_BASES) for one in sums])
    unit_bases, _ = np.linalg.qr(joined.reshape(-1, _HIDDEN_BASES))
    return np.asarray(unit_bases.reshape(joined.shape) * MEMBERS**0.5)


def _by_coordinates(factors: Factors, bases: Floats) -> Floats:
    """Return the gradients as rows x coordinates."""
    (columns, slopes), (ones, _) = factors["direct_kernel"], factors["direct_bias"]
    by_group = np.stack([slopes[group == TOWER_GROUPS].sum(axis=0) for group in _GROUPS])
    by_direct = np.einsum("ri,grj->rgij", np.hstack([columns, ones]), by_group)
    by_bases, first = np.zeros((len(columns), _HIDDEN_BASES), np.float32), 0
    for given, slopes in _hidden_layers(factors):
        end = first + given.shape[-1] * slopes.shape[-1]
        moved = given @ bases[:, first:end].reshape(MEMBERS, given.shape[-1], -1)
        by_bases += np.einsum("mrub,mru->rb", moved.reshape(*slopes.shape, -1), slopes)
        first = end
    return np.hstack([by_direct.reshape(len(columns), -1), by_bases])


def _effects(checkpoint: Checkpoint, columns: Floats, bases: Floats) -> Floats:
    """Return how each coordinate changes the network's outputs, as rows x coordinates."""
    factors = output_gradients(checkpoint.spec, checkpoint.weights, columns, _HAZY_OUTPUT_RATES)
    return _by_coordinates(factors, bases)


def _leverage(effects: Floats, spec: ModelSpec) -> Floats:
    """Return the matrix that turns a step into its mean squared effect on those rows."""
    group = _group_of_coordinates(spec)
    # Each group of towers has an output of its own, so their effects cannot cancel.
    return np.asarray(_second_moment(effects) * (group[:, None] == group))


def _group_of_coordinates(spec: ModelSpec) -> Ints:
    return np.append(np.repeat(_GROUPS, direct_size(spec)), [0] * _HIDDEN_BASES)


def _shared_within_cities(gradients: Floats, city: Ints, camera: Ints) -> Floats:
    """Return the mean outer product of two rows' gradients, from two cameras of one city."""

    def over_pairs(groups: Ints) -> tuple[Floats, int]:
        is_in = groups == np.unique(groups)[:, None]
        sums = (is_in.astype(np.float32) @ gradients).astype(float)
        return sums.T @ sums, int(np.sum(is_in.sum(axis=1) ** 2))

    (in_cities, city_pairs), (in_cameras, camera_pairs) = map(over_pairs, (city, camera))
    return (in_cities - in_cameras) / (city_pairs - camera_pairs)


def _second_moment(rows: Floats) -> Floats:
    return (rows.T @ rows / len(rows)).astype(float)
