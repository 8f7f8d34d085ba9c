"""The sun in or near the frame: its bloom, and the veil that it spreads inside a lens."""

import cv2
import numpy as np

from visionair_model.arrays import Floats
from visionair_sim.world.scene import HEIGHT, WIDTH, Scene

_GRID_PX = 4
# Far above what a sensor holds, yet low enough for a light meter to ignore, as real ones do.
_BRIGHTEST = 6.0


def add_glare(
    radiance: Floats, scene: Scene, elevation_deg: float, azimuth_deg: float, stray: Floats
) -> None:
    """Add a veil of `stray` / θ² at θ degrees from the sun, over near and far things alike.

    That is Stiles and Holladay's law (Vos 2003, Clinical and Experimental Optometry 86, 363).
    """
    up, turn = np.radians([elevation_deg, azimuth_deg - scene.heading_deg]).tolist()
    right, above, ahead = np.cos(up) * np.sin(turn), np.sin(up), np.cos(up) * np.cos(turn)
    if ahead <= 0:
        return
    column = round(WIDTH / 2 + scene.focal_px * right / ahead)
    row = round(scene.horizon_px - scene.focal_px * above / ahead)
    if 0 <= row < HEIGHT and 0 <= column < WIDTH and scene.surface[row, column]:
        return

    x = (np.arange(_GRID_PX / 2, WIDTH, _GRID_PX) - WIDTH / 2) / scene.focal_px
    y = (scene.horizon_px - np.arange(_GRID_PX / 2, HEIGHT, _GRID_PX)[:, None]) / scene.focal_px
    cosine = (x * right + y * above + ahead) / np.sqrt(1 + x**2 + y**2)
    angle_deg = np.degrees(np.arccos(np.minimum(cosine, 1)))
    # The lens catches less of a sun that is off to the side.
    veil = (ahead / (angle_deg**2 + 0.25)).astype(np.float32)
    grid = cv2.merge([np.minimum(veil * float(colour), _BRIGHTEST) for colour in stray])
    radiance += cv2.resize(grid, (WIDTH, HEIGHT))
