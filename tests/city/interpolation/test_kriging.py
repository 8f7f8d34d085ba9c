import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, DotProduct, Matern

from visionair_city.interpolation.kriging import Kernel, krige
from visionair_city.stations.geometry import MapGrid, Projection
from visionair_data.readings.series import distance_km


def kriged(kernel, stations, noise, km, without=-1):
    zeros = np.zeros(len(km), int)
    return krige(kernel, stations, noise[None], km, zeros, zeros + without)


def test_agrees_with_scikit_learns_gaussian_process():
    rng = np.random.default_rng(0)
    stations, km, levels = rng.normal(0, 20, (9, 2)), rng.normal(0, 30, (5, 2)), rng.normal(size=9)
    # An unknown mean is a constant of very large variance.
    same = Matern(150, nu=0.5) + DotProduct(1) * (0.5 / 200) ** 2 + ConstantKernel(1e6)
    process = GaussianProcessRegressor(same, alpha=0.05, optimizer=None).fit(stations, levels)
    mean, sd = process.predict(km, return_std=True)

    weights, variance = kriged(Kernel(), stations, np.full(9, 0.05), km)

    np.testing.assert_allclose(weights @ levels, mean, atol=1e-5)
    np.testing.assert_allclose(variance, sd**2 + 0.05, atol=1e-5)


@given(st.integers(0, 10**6), st.integers(2, 12))
def test_leaving_a_station_out_equals_its_silence(seed, count):
    rng = np.random.default_rng(seed)
    stations, km = rng.normal(0, 20, (count, 2)), rng.normal(0, 20, (4, 2))
    kernel, noise = Kernel(rng.normal(0, 1, 8)), rng.uniform(0.01, 1, count)

    weights, variance = kriged(kernel, stations, noise, km, without=0)
    expected = kriged(kernel, stations, np.r_[np.nan, noise[1:]], km)

    np.testing.assert_allclose(weights, expected[0], atol=1e-8)
    np.testing.assert_allclose(variance, expected[1], atol=1e-8)
    np.testing.assert_allclose(weights.sum(axis=1), 1)


def test_the_fit_finds_a_direction_and_a_noisy_station():
    rng = np.random.default_rng(0)
    km = rng.uniform(-25, 25, (30, 2))
    apart = np.linalg.norm((km[:, None] - km) * [0.4, 2.5], axis=2)
    levels = rng.multivariate_normal(np.zeros(30), np.exp(-apart / 80), 800)
    levels += rng.normal(0, [0.9] + [0.15] * 29, levels.shape)
    levels[rng.random(levels.shape) < 0.1] = np.nan

    kernel = Kernel.fit(km, levels)

    east, north = 1 - kernel.between(np.zeros((1, 2)), 10 * np.eye(2))[0]
    assert north > 2 * east
    assert kernel.nuggets(30)[0] > 3 * kernel.nuggets(30)[1:].max()


@given(st.floats(-65, 65), st.floats(-180, 180))
def test_cells_are_a_kilometre_anywhere_and_cover_the_stations(lat, lon):
    lats, lons = np.array([lat, lat + 0.1]), (np.array([lon, lon + 0.2]) + 180) % 360 - 180
    grid = MapGrid.covering(lats, lons)
    cell_lat, cell_lon = grid.centres()

    for other in (1, grid.columns):
        assert 0.99 < distance_km(cell_lat[0], cell_lon[0], cell_lat[other], cell_lon[other]) < 1.01
    assert distance_km(lats[:, None], lons[:, None], cell_lat, cell_lon).min(axis=1).max() < 0.72
    assert np.abs(Projection.around(lats, lons).km(lats, lons)).max() < 12
