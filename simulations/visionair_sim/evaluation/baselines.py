"""The federated model and its rivals, each estimating a table's test rows."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from enum import IntEnum
from itertools import product

import numpy as np
import pandas as pd

from visionair_client.estimating.predictor import Predictor
from visionair_client.training.personal import personalised
from visionair_data.workers import in_threads
from visionair_model.arrays import Floats, Ints
from visionair_model.estimator.distribution import COVERAGE
from visionair_model.estimator.scale import from_log
from visionair_model.model.checkpoint import Checkpoint, Provenance
from visionair_model.model.examples import NO_VIEW, Examples
from visionair_model.model.inputs import Inputs
from visionair_model.model.network import design
from visionair_model.model.recipe import Recipe
from visionair_model.model.spec import CURRENT
from visionair_sim.datasets.table import examples_of
from visionair_sim.engines.central_training import train_centrally
from visionair_sim.engines.one_thread import one_blas_thread
from visionair_sim.runs.network_choice import ORIGINAL_INPUTS

FEDERATED = "federated"
UNTUNED = "federated, without tuning"
NO_ROUNDS = "no rounds"
CENTRAL = "central training"
ALONE = "each device alone"
WEATHER = "weather alone"
MEAN = "the mean"
PAST = "past PM2.5 alone"
ORIGINAL = "VisionAir's 2020 recipe"
SVR = "support vector regressor"

_SVR_ROWS = 4000
_SVR_COSTS, _SVR_GAMMAS = (0.3, 1, 3), (0.003, 0.01, 0.03)


class Rivals(IntEnum):
    """Which to train, beyond those that need no photo."""

    NONE = 0
    NETWORKS = 1
    ALL = 2


def without_photos(table: pd.DataFrame, seed: int) -> dict[str, Floats]:
    """Return the test rows' estimate, low and high, by each rival that needs no photo."""
    is_test, examples = table["test"].to_numpy(), examples_of(table)
    train, test = examples.where(~is_test), examples.where(is_test)
    return {
        WEATHER: _weather_alone(train, test, seed),
        MEAN: _point(np.full(len(test), train.pm25.mean())),
    }


@one_blas_thread()
def estimates(
    table: pd.DataFrame,
    federated: Checkpoint,
    start: Checkpoint,
    recipe: Recipe,
    *,
    untuned: bool = False,
    rivals: Rivals = Rivals.NONE,
    baselines: dict[str, Floats] | None = None,
) -> pd.DataFrame:
    """Return the test rows once for each method, with `method`, `estimate`, `low` and `high`.

    A refused photo gets the weather-alone estimate from every method that looks at photos.
    `baselines` is the result of `without_photos`, if the caller has it already.
    """
    is_test = table["test"].to_numpy()
    spec, seed = federated.spec, start.provenance.seed
    examples = examples_of(table, spec.inputs)
    train, test = examples.where(~is_test), examples.where(is_test)
    rows = table[is_test]
    holders = table["device"].to_numpy()
    devices = holders[~is_test], holders[is_test]
    untrained = Checkpoint.untrained(Provenance(seed=seed), spec)

    def alone(own: Examples) -> Checkpoint:
        # A newcomer has nothing to train on, and can only guess.
        return train_centrally(own, recipe, untrained.provenance, spec) if len(own) else untrained

    baselines = baselines or without_photos(table, seed)
    weather = baselines[WEATHER]

    def on_devices(shared: Checkpoint) -> Floats:
        return _on_devices(train, test, *devices, lambda own: personalised(shared, own) or shared)

    with_photo = {FEDERATED: on_devices(federated), NO_ROUNDS: on_devices(start)}
    if untuned:
        with_photo[UNTUNED] = _on_devices(train, test, *devices, lambda own: federated)
    if rivals >= Rivals.NETWORKS:
        central = Predictor(train_centrally(train, recipe, untrained.provenance, spec), train)
        with_photo[CENTRAL] = _with_bounds(central, test)
        # Central training has compiled the steps, which run outside the interpreter's lock.
        with_photo[ALONE] = _on_devices(train, test, *devices, alone, in_threads)
    # The 2020 recipe and past PM2.5 have their own inputs, whatever the network is given.
    whole = [examples_of(table).where(part) for part in (~is_test, is_test)]
    if rivals is Rivals.ALL:
        with_photo[ORIGINAL] = _point(_original_recipe(CURRENT.inputs, whole[0], whole[1], seed))
        with_photo[SVR] = _point(_support_vectors(spec.inputs, train, test, seed))
    # A blind view's photos are refused too.
    refused = rows["refused"].to_numpy()[:, None]
    found = {
        name: np.where(refused | np.isnan(values[:, :1]), weather, values)
        for name, values in with_photo.items()
    }
    is_blind = np.isnan(with_photo[FEDERATED][:, 0])
    table = table.assign(refused=table["refused"] | table.index.isin(rows.index[is_blind]))
    for name in {ORIGINAL, SVR} & found.keys():
        found[name][:, 1:] = np.nan
    found[WEATHER] = weather
    if rivals is Rivals.ALL:
        past = from_log(CURRENT.inputs.unscaled(whole[1].inputs, "log_past_pm25"))
        found[PAST] = _point(np.where(np.isnan(past), train.pm25.mean(), past))
    found[MEAN] = baselines[MEAN]
    return as_test_rows(table, found)


def as_test_rows(table: pd.DataFrame, found: dict[str, Floats]) -> pd.DataFrame:
    rows = table[table["test"]]
    return pd.concat(
        rows.assign(method=name, estimate=values[:, 0], low=values[:, 1], high=values[:, 2])
        for name, values in found.items()
    )


def _point(pm25: Floats) -> Floats:
    return np.column_stack([pm25, np.full((len(pm25), 2), np.nan)])


def _with_bounds(predictor: Predictor, test: Examples) -> Floats:
    found = predictor.predict(test.inputs, test.view)
    return np.where(found.blind, np.nan, [found.pm25, found.low, found.high]).T


def _on_devices(
    train: Examples,
    test: Examples,
    train_device: Ints,
    test_device: Ints,
    model_of: Callable[[Examples], Checkpoint],
    mapped: Callable[..., Iterable[Checkpoint]] = map,
) -> Floats:
    found, devices = np.empty((len(test), 3)), np.unique(test_device)
    held = [train.where(train_device == device) for device in devices]
    for device, own, model in zip(devices, held, mapped(model_of, held), strict=True):
        asked = test_device == device
        kept = train.where(np.isin(train.view, test.view[asked]) & (train.view != NO_VIEW))
        found[asked] = _with_bounds(Predictor(model, own, kept), test.where(asked))
    return found


def _weather_alone(train: Examples, test: Examples, seed: int) -> Floats:
    """Average a ridge regression and extra trees, and give a plain conformal interval.

    It never extrapolates: each input, and the estimate, is held to the range seen in training.
    """
    from sklearn.ensemble import ExtraTreesRegressor, VotingRegressor
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import PredefinedSplit, cross_val_predict
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MinMaxScaler, StandardScaler

    trees = ExtraTreesRegressor(60, min_samples_leaf=3, random_state=seed)
    model = make_pipeline(
        SimpleImputer(keep_empty_features=True),
        MinMaxScaler(clip=True),
        StandardScaler(),
        VotingRegressor([("ridge", Ridge(10)), ("trees", trees)]),
    )
    weather, asked = (
        rows.inputs[:, CURRENT.inputs.in_blocks("weather", "time")] for rows in (train, test)
    )
    held_out = cross_val_predict(model, weather, train.log_pm25, cv=PredefinedSplit(train.fold))
    # Inputs that are each in range can still be a mix that training never saw.
    seen = train.log_pm25.min(), train.log_pm25.max()
    half_width = np.quantile(
        np.abs(held_out.clip(*seen) - train.log_pm25), COVERAGE, method="higher"
    )
    centre = model.fit(weather, train.log_pm25).predict(asked).clip(*seen)
    return from_log(centre[:, None] + half_width * np.array([0, -1, 1]))


def original_network(inputs: Floats, pm25: Floats, asked: Floats, seed: int) -> Floats:
    """Estimate by VisionAir's 10-15-25-1 network: ReLU, a raw target and no penalty."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.impute import SimpleImputer
    from sklearn.neural_network import MLPRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    network = MLPRegressor(
        hidden_layer_sizes=(15, 25),
        alpha=0,
        learning_rate_init=0.003,
        max_iter=500,
        random_state=seed,
    )
    model = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler(), network)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return np.asarray(np.maximum(model.fit(inputs, pm25).predict(asked), 0))


def _original_recipe(inputs: Inputs, train: Examples, test: Examples, seed: int) -> Floats:
    columns = [inputs.column[name] for name in ORIGINAL_INPUTS if name in inputs.column]
    return original_network(train.inputs[:, columns], train.pm25, test.inputs[:, columns], seed)


def _support_vectors(inputs: Inputs, train: Examples, test: Examples, seed: int) -> Floats:
    """Estimate by an RBF kernel on the network's own inputs, tuned on the training folds.

    One matrix product gives a kernel several times sooner than libsvm does, and serves every fit.
    """
    from sklearn import config_context, svm
    from sklearn.metrics.pairwise import rbf_kernel

    train = train.where(np.random.default_rng(seed).permutation(len(train))[:_SVR_ROWS])
    rows, asked = (design(inputs, part.inputs).astype(float) for part in (train, test))
    labels, errors = train.log_pm25, defaultdict[tuple[float, float], float](float)
    with config_context(assume_finite=True):
        for gamma, fold in product(_SVR_GAMMAS, np.unique(train.fold)):
            held = train.fold == fold
            among, across = (rbf_kernel(rows[part], rows[~held], gamma) for part in (~held, held))
            for cost in _SVR_COSTS:
                fitted = svm.SVR(kernel="precomputed", C=cost).fit(among, labels[~held])
                errors[cost, gamma] += np.mean((fitted.predict(across) - labels[held]) ** 2)
    cost, gamma = min(errors, key=errors.__getitem__)
    return from_log(svm.SVR(C=cost, gamma=gamma).fit(rows, labels).predict(asked))
