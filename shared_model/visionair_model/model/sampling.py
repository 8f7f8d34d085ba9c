"""Drawing batches for training: which rows, what is hidden in each, and their priors."""

from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from visionair_model.arrays import Floats, Ints, Mask
from visionair_model.estimator import assumptions as assumed
from visionair_model.estimator.evidence import Evidence
from visionair_model.estimator.prior import Prior, student
from visionair_model.estimator.scale import COARSE_GRID, to_log
from visionair_model.model.descent import Batch
from visionair_model.model.episodes import with_episodes
from visionair_model.model.examples import Examples
from visionair_model.model.inputs import OF_A_KNOWN_VIEW, Inputs
from visionair_model.model.network import design, evidence_of_design
from visionair_model.model.spec import MEMBERS, ModelSpec
from visionair_model.model.view_averages import ViewAverages

_Shares = dict[tuple[str, ...], float]
# How often training hides each block of inputs, so that the network learns to do without it.
HIDDEN_SHARE: _Shares = {OF_A_KNOWN_VIEW: 0.25, ("weather",): 0.2, ("time",): 0.1}
_SINGLE_WEATHER_HIDDEN_SHARE = 0.2
_WEEKS_TO_KNOW_A_LEVEL = 2
# Under a prior as narrow as a view's own, a steep and noisy likelihood fits as well as the true
# one, and carries over badly to other views.
_PRIOR_WIDENING = 1.15
EACH_MEMBER = np.arange(MEMBERS)[:, None]


class _TrainingSet:
    """What training needs of some examples, and does not depend on the weights."""

    def __init__(self, inputs: Inputs, examples: Examples, never_shown: Mask | bool) -> None:
        self.columns = design(inputs, examples.inputs, never_shown)
        views = int(examples.view.max()) + 1
        self.averages = averages = ViewAverages(examples, examples.fold != EACH_MEMBER, views)
        self.shrinkage = averages.weeks / (averages.weeks + _WEEKS_TO_KNOW_A_LEVEL)
        """The share of each view's mean residual that its calibration takes up."""
        cells = averages.cell(examples.fold, examples.view)
        self.prior = Prior(*(one[cells] for one in averages.prior(examples.log_pm25)))
        """Each row's prior, from its view's labels on the other folds' days."""


# These are cached, since a simulated device trains on the same rows in every round.
_training_sets = WeakKeyDictionary[Examples, tuple[object, _TrainingSet]]()


@dataclass(frozen=True, eq=False)
class Sampler:
    """Draws rows of `examples`, and makes batches of them."""

    spec: ModelSpec
    examples: Examples
    rng: np.random.Generator
    adds_episodes: bool = True
    never_shown: Mask | bool = False

    def draw(self, count: int, hidden_share: _Shares = HIDDEN_SHARE) -> tuple[Ints, Mask]:
        """Return shuffled rows, in proportion to their weights, and the inputs to hide in each."""
        ends = np.cumsum(self.examples.weight)
        marks = (np.arange(count) + self.rng.random()) * (ends[-1] / count)
        rows = self.rng.permutation(np.minimum(np.searchsorted(ends, marks), len(ends) - 1))
        return rows, _to_hide(self.spec.inputs, count, self.rng, hidden_share) | self.never_shown

    @cached_property
    def training_set(self) -> _TrainingSet:
        shown = self.spec.inputs, np.asarray(self.never_shown).tobytes()
        shown_before, found = _training_sets.get(self.examples, (None, None))
        if found is None or shown != shown_before:
            found = _TrainingSet(self.spec.inputs, self.examples, self.never_shown)
            _training_sets[self.examples] = shown, found
        return found

    def evidence(self, weights: Floats) -> Evidence:
        return evidence_of_design(self.spec, weights, self.training_set.columns)

    def offsets(self, evidence: Evidence, rows: Ints, hidden: Mask) -> Floats:
        """Return the mean residual of each row's view, as members x rows.

        An error that a whole view shares is left to calibration, as in a model with random effects
        (Fuller and Battese 1973). So slopes come from how a view changes, not how places differ.
        """
        averages, shrinkage = self.training_set.averages, self.training_set.shrinkage
        residual = averages.mean(self.examples.log_pm25 - evidence.log_pm25, evidence.precision)
        return averages.of_each_photo(shrinkage * residual)[:, rows] * self._shows_view(hidden)

    def batch(self, weights: Floats, rows: Ints, hidden: Mask) -> Batch:
        """Return these rows with their priors, and their views' offsets under `weights`."""
        spec, examples, evidence = self.spec, self.examples, self.evidence(weights)
        offsets = self.offsets(evidence, rows, hidden)
        level, spread, weeks = (one[rows] for one in self.training_set.prior)
        prior = Prior(level, spread, weeks * self._shows_view(hidden))
        inputs, labels = examples.inputs[rows], examples.log_pm25[rows]
        made_up = np.empty(0, int)
        if self.adds_episodes:
            looks_dry = evidence.bound_only[rows] < 0.5
            inputs, labels, made_up = with_episodes(
                spec.inputs, inputs, labels, prior, looks_dry, self.rng
            )
        is_known = prior.weeks > 0
        level = np.where(is_known, level, to_log(assumed.ANY_AIR_PM25))
        scale = np.where(is_known, _PRIOR_WIDENING * spread, assumed.ANY_AIR_SPREAD)
        # Under a calm prior, the least chance of fog would be enough to explain thick fog.
        scale[made_up] = assumed.ANY_AIR_SPREAD
        density = student(COARSE_GRID - level[:, None], scale[:, None])
        columns, labels = design(spec.inputs, inputs, hidden), np.minimum(labels, COARSE_GRID[-1])
        return Batch(columns, density, offsets.T, labels, examples.fold[rows])

    def _shows_view(self, hidden: Mask) -> Mask:
        return np.asarray(~hidden[:, self.spec.inputs.named("far_haze")].all(axis=1))


def _to_hide(inputs: Inputs, rows: int, rng: np.random.Generator, by_blocks: _Shares) -> Mask:
    hidden = rng.random((rows, len(inputs))) < _SINGLE_WEATHER_HIDDEN_SHARE
    hidden &= inputs.in_blocks("weather")
    for blocks, share in by_blocks.items():
        hidden |= (rng.random((rows, 1)) < share) & inputs.in_blocks(*blocks)
    return hidden
