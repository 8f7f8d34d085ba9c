"""Linear radiance of a scene in given air and sun.

A surface at distance d is seen as L t + A (1 − t), with t = exp(−βd) and A the sky at the horizon
(Koschmieder 1924). Radiance is in units of a white surface that faces the sun above the air.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from visionair_model.arrays import Floats, Ints
from visionair_sim.world import water
from visionair_sim.world.air import RAYLEIGH_PER_KM, Air
from visionair_sim.world.glare import add_glare
from visionair_sim.world.noise import texture
from visionair_sim.world.scene import HEIGHT, WIDTH, Kind, Scene
from visionair_sim.world.snow import NO_SNOW, Snow, add_flakes

_RAYLEIGH_DEPTH = RAYLEIGH_PER_KM * 8.4
_BARE_BRANCHES = np.array([1.5, 0.8, 1.5])
# Soot and dust absorb more blue than red, which makes thick smog brownish and leaves fog white.
_PARTICLE_ABSORPTION = np.array([0.07, 0.10, 0.16])
_SKY_ROWS, _SKY_COLUMNS = 16, 16
_CLOUD_PX = 4
_SNOW_ALBEDO = 0.7
# The share of each kind of surface that lying snow can cover.
_HOLDS_SNOW = np.zeros(len(Kind))
_HOLDS_SNOW[[Kind.LEVEL, Kind.MOUNTAIN, Kind.TREE, Kind.WALL]] = 0.8, 0.6, 0.12, 0.02
_MOUNTAIN_SLOPE = np.radians(30)


@dataclass(frozen=True)
class Sun:
    elevation_deg: float
    azimuth_deg: float


@dataclass(frozen=True)
class _Light:
    beam: Floats
    """Direct sunlight at the ground, if no cloud is in its way."""
    diffuse: Floats
    overcast: float


def render(
    scene: Scene,
    air: Air,
    sun: Sun,
    rng: np.random.Generator,
    leaf: float = 1.0,
    *,
    snow: Snow = NO_SNOW,
    glare: float = 0.0,
) -> Floats:
    """Return the scene's radiance, as height x width x 3 (red, green, blue).

    `rng` places the clouds, `leaf` is 0 in winter, and `glare` is that of the camera's lens.
    """
    light = _light(air, sun)
    clear_sky = _clear_sky(scene, air, sun, light)
    airlight = cv2.resize(_padded(clear_sky[-1:]), (WIDTH, 1))
    sunlit = rng.random() > air.cloud_cover
    clouded = _with_clouds(clear_sky, scene, air, light, rng)
    sky = np.asarray(cv2.resize(clouded, (WIDTH, scene.horizon_px)), np.float32)

    transmission = air.transmission(scene.distance_km, scene.height_km)
    reflected = _reflected(scene, sun, light, leaf, snow, sunlit)
    sea = scene.kind == Kind.SEA
    if sea.any():
        reflected[sea] += _mirrored_sky(scene, sky)
    # Under clouds, the ground and the nearer air are lit more, or less, than the sky behind them.
    lit = np.exp(rng.spawn(1)[0].normal(0, 0.35 * min(2 * air.cloud_cover, 1)))
    radiance = np.take(_padded(lit * reflected * transmission), scene.surface, axis=0)
    radiance *= scene.shade
    scattered = (1 - transmission) * lit ** (0.7 * transmission)
    veil = np.take(_padded(scattered), scene.surface, axis=0)
    veil *= airlight
    radiance += veil
    radiance = np.asarray(cv2.cvtColor(radiance, cv2.COLOR_RGBA2RGB), np.float32)

    above = slice(0, scene.horizon_px)
    cv2.copyTo(sky, (scene.surface[above] == 0).view(np.uint8), radiance[above])
    if (scene.kind == Kind.MOUNTAIN).any():
        _fade_mountains(radiance, scene, transmission, sky, clear_sky)
    if np.isfinite(air.cloud_base_km):
        _hide_in_cloud(radiance, scene, air, sky, rng)
    if sunlit and sea.any():
        _add_glitter(radiance, scene, sun, light.beam * transmission * sea[:, None], rng)
    if air.snow_mm:
        add_flakes(radiance, air.snow_mm, 0.8 * light.diffuse, rng)
    if sunlit and glare:
        add_glare(radiance, scene, sun.elevation_deg, sun.azimuth_deg, np.pi * glare * light.beam)
    return radiance


def _fade_mountains(
    radiance: Floats, scene: Scene, transmission: Floats, sky: Floats, clear_sky: Floats
) -> None:
    """Veil mountains with the sky at their own height, so that a hidden one leaves no outline."""
    rows = scene.skyline_rows
    if rows.start == rows.stop:
        return
    clear = np.asarray(cv2.resize(clear_sky, (WIDTH, scene.horizon_px))[rows], np.float32)
    veil = (1 - transmission) * (scene.kind == Kind.MOUNTAIN)[:, None]
    # Clouds are behind the mountain, and take its place only as the last of it fades.
    for share, change in ((veil, clear - clear[-1]), (veil**8, sky[rows] - clear)):
        change *= _painted(share, scene.surface[rows])
        radiance[rows] += change
    np.maximum(radiance[rows], 1e-6, out=radiance[rows])


def _hide_in_cloud(
    radiance: Floats, scene: Scene, air: Air, sky: Floats, rng: np.random.Generator
) -> None:
    """Replace with sky whatever rises above the cloud's ragged base."""
    rows = scene.skyline_rows
    if rows.start == rows.stop:
        return
    slope = np.arange(rows.stop - rows.start, 0, -1, dtype=np.float32)[:, None] / scene.focal_px
    height_km = slope * scene.distance_km.astype(np.float32)[scene.surface[rows]]
    rags = texture(rng, 3 * len(slope), WIDTH, (16, 32, 64))[::3]
    inside = np.clip(3 * (height_km / air.cloud_base_km - 0.8) + 0.4 * rags, 0, 1)
    radiance[rows] = cv2.blendLinear(sky[rows], radiance[rows], inside, 1 - inside)


def _mirrored_sky(scene: Scene, sky: Floats) -> Floats:
    """Return the skylight that each stretch of sea reflects."""
    sea = np.flatnonzero(scene.kind == Kind.SEA)
    down = np.arctan(scene.eye_m / (1000 * scene.distance_km[sea]))
    grazing = down + np.radians(water.WAVE_TILT_DEG)
    rows = np.maximum(scene.horizon_px - scene.focal_px * np.tan(down + grazing), 0)
    mirrored = sky[:, ::32].mean(axis=1)[rows.astype(np.intp)]
    return np.asarray(water.reflectance(np.sin(grazing))[:, None] * mirrored)


def _add_glitter(
    radiance: Floats, scene: Scene, sun: Sun, arriving: Floats, rng: np.random.Generator
) -> None:
    """Add sun glitter. `arriving` is the sunlight that a mirror on each surface would send."""
    below = slice(scene.horizon_px, HEIGHT)
    size = (WIDTH, HEIGHT - scene.horizon_px)
    down = np.arctan(np.linspace(0, size[1], _SKY_ROWS) / scene.focal_px)[:, None]
    bearing = np.arctan(np.linspace(-WIDTH, WIDTH, 3 * _SKY_COLUMNS) / 2 / scene.focal_px)
    bearing += np.radians(scene.heading_deg - sun.azimuth_deg)
    path = water.glitter(down, bearing, np.radians(sun.elevation_deg), wind_ms=rng.uniform(2, 9))
    if path.max() < 0.01:
        return
    sparkle = cv2.resize(np.minimum(path, 4).astype(np.float32), size)
    sparkle *= np.exp(0.3 * texture(rng, size[1], WIDTH, (1,)))
    radiance[below] += _painted(arriving, scene.surface[below]) * cv2.merge([sparkle] * 3)


def _painted(colours: Floats, surface: Ints) -> Floats:
    """Return each pixel in the colour of its surface."""
    padded = np.take(_padded(colours), surface, axis=0)
    return np.asarray(cv2.cvtColor(padded, cv2.COLOR_RGBA2RGB), np.float32)


def _padded(colours: Floats) -> Floats:
    """Add a fourth channel, as NumPy gathers 16-byte items four times as fast as 12-byte."""
    padded = np.zeros((*colours.shape[:-1], 4), np.float32)
    padded[..., :3] = colours
    return padded


def _air_mass(elevation_deg: Floats | float) -> Floats:
    """Return the relative air mass (Kasten and Young 1989, Applied Optics 28, 4735)."""
    bend = 0.50572 * (elevation_deg + 6.07995) ** -1.6364
    return np.asarray(1 / (np.sin(np.radians(elevation_deg)) + bend))


def _light(air: Air, sun: Sun) -> _Light:
    mass = _air_mass(sun.elevation_deg)
    haze = air.haze_optical_depth()
    beam = np.exp(-(_RAYLEIGH_DEPTH + haze) * mass)
    # Particles scatter mostly forwards, so most of what they take from the beam still arrives.
    total = 1 / (1 + (0.5 * _RAYLEIGH_DEPTH + 0.2 * haze.mean()) * mass)
    overcast = max(air.cloud_cover**3, 1 - float(np.exp(-2 * air.fog_per_km)))
    # Cloud dims daylight by up to three quarters (Kasten and Czeplak 1980, Solar Energy 24, 177).
    diffuse = (1 - overcast) * (total - beam) + overcast * 0.3 * total.mean() * np.array(
        [0.9, 1, 1.16]
    )
    return _Light(beam * (1 - overcast), diffuse / mass * air.smoke_tint(), overcast)


def _reflected(
    scene: Scene, sun: Sun, light: _Light, leaf: float, snow: Snow, sunlit: bool
) -> Floats:
    """Return each surface's radiance before the air takes its share."""
    up, along = np.sin(np.radians(sun.elevation_deg)), np.cos(np.radians(sun.elevation_deg))
    wall, tree = scene.kind == Kind.WALL, scene.kind == Kind.TREE
    towards_sun = np.cos(np.radians(scene.facing_deg - sun.azimuth_deg))
    on_walls = along * np.maximum(towards_sun, 0)
    on_slopes = up * np.cos(_MOUNTAIN_SLOPE) + along * np.sin(_MOUNTAIN_SLOPE) * towards_sun
    on_trees = 0.4 * up + 0.25 * along * (
        1 - np.cos(np.radians(scene.heading_deg - sun.azimuth_deg))
    )
    direct = np.where(wall, 0.75 * on_walls + 0.06 * up, np.where(tree, on_trees, 0.8 * up))
    mountain = scene.kind == Kind.MOUNTAIN
    direct = np.where(mountain, np.maximum(on_slopes, 0), direct)
    received = np.outer(direct * (0.8 if sunlit else 0.2), light.beam)
    received += np.outer(np.where(wall, 0.45, 0.8), light.diffuse)
    radiance = scene.albedo * received
    radiance[tree] *= leaf + (1 - leaf) * _BARE_BRANCHES
    capped = mountain * np.clip((scene.height_km - snow.line_km) / 0.3, 0, 1)
    white = _HOLDS_SNOW[scene.kind] * np.maximum(snow.cover, capped)
    radiance += white[:, None] * (_SNOW_ALBEDO * received - radiance)
    radiance[scene.kind == Kind.RIVER] += 0.3 * light.diffuse
    return np.asarray(radiance)


def _clear_sky(scene: Scene, air: Air, sun: Sun, light: _Light) -> Floats:
    """Return the sky's radiance on a coarse grid, from the top of the frame to the horizon.

    Single scattering by molecules and by particles (Henyey and Greenstein 1941), plus an even
    term for light scattered more than once. It pales as particles outnumber molecules.
    """
    elevation = np.arctan(np.linspace(scene.horizon_px, 0, _SKY_ROWS) / scene.focal_px)[:, None]
    bearing = np.arctan(np.linspace(-WIDTH, WIDTH, _SKY_COLUMNS) / 2 / scene.focal_px)
    bearing += np.radians(scene.heading_deg - sun.azimuth_deg)
    sun_up = np.radians(sun.elevation_deg)
    cosine = np.sin(elevation) * np.sin(sun_up)
    cosine = (cosine + np.cos(elevation) * np.cos(sun_up) * np.cos(bearing))[..., None]
    molecule_phase = 0.75 * (1 + cosine**2)
    particle_phase = 0.25 + 0.75 * (1 - 0.6**2) / (1 + 0.6**2 - 2 * 0.6 * cosine) ** 1.5

    mass = _air_mass(np.degrees(elevation))[..., None]
    haze = air.haze_optical_depth()
    haze_path = 0.75 * haze / (np.sin(elevation)[..., None] + 0.02)
    # The haze lies low, in front of the blue.
    haze_seen = 1 - np.exp(-haze_path)
    blue_seen = (1 - np.exp(-0.65 * _RAYLEIGH_DEPTH * mass)) * (1 - haze_seen)
    high_beam = np.exp(-0.25 * _RAYLEIGH_DEPTH * _air_mass(sun.elevation_deg))
    blue = 0.36 * molecule_phase * high_beam + 0.35 * light.diffuse
    smog_share = air.particles_per_km()[1] / air.extinction_per_km()[1]
    tint = 1 - smog_share * np.tanh(haze[1]) * _PARTICLE_ABSORPTION
    low_beam = high_beam * np.exp(-0.45 * haze.mean() * _air_mass(sun.elevation_deg))
    low_beam *= air.smoke_tint()
    white = tint * (0.25 * particle_phase * low_beam + 0.55 * light.diffuse)
    sky = (1 - light.overcast) * (blue * blue_seen + white * haze_seen)
    sky += light.overcast * tint * light.diffuse * (0.85 + 0.5 * np.sin(elevation)[..., None])
    return np.asarray(sky, np.float32)


def _with_clouds(
    clear_sky: Floats, scene: Scene, air: Air, light: _Light, rng: np.random.Generator
) -> Floats:
    if air.cloud_cover == 0:
        return clear_sky
    size = (WIDTH // _CLOUD_PX, scene.horizon_px // _CLOUD_PX)
    sky = np.asarray(cv2.resize(clear_sky, size), np.float32)
    slope = np.linspace(scene.horizon_px, 0, size[1], dtype=np.float32) / scene.focal_px
    # A flat layer: its rows crowd together towards the horizon.
    rows = (HEIGHT * 0.15 / (slope + 0.15)).astype(np.intp)
    layer = texture(rng, HEIGHT + 4, size[0], (2, 4, 8, 16, 32))
    thickness = layer[rows] + np.float32(3.6 * (air.cloud_cover - 0.55))
    # Rain falls from low cloud, which shows through it. Fog and smoke lie between us and any cloud.
    between = air.haze_optical_depth()[1] - 0.85 * air.rain_per_km() * air.mixing_height_km
    seen = np.exp(-0.6 * between / (slope + 0.02)).astype(np.float32)
    opacity = np.clip(thickness * rng.uniform(0.5, 2), 0, 1) * seen[:, None]
    brightness = np.clip(1 - 0.13 * thickness + 0.12 * (layer[rows + 3] - layer[rows]), 0.4, 1.3)
    colour = 0.3 * light.beam + 1.1 * light.diffuse + 0.5 * light.overcast * light.diffuse
    cloud = brightness[..., None] * (0.5 * (colour + colour.mean())).astype(np.float32)
    return np.asarray(sky + opacity[..., None] * (cloud - sky), np.float32)
