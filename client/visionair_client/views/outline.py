"""A view's outline, which helps its owner to take the same shot again."""

import cv2
import numpy as np

from visionair_client.features.frame import grown, shrunk
from visionair_client.views.view import View

_SHARE_OF_EDGES = 0.12
# As blue, green, red and opacity.
_SKYLINE, _EDGE = (0, 214, 255, 255), (255, 255, 255, 170)


def outline_png(view: View) -> bytes:
    strength = np.abs(cv2.GaussianBlur(view.reference.astype(np.float32), (0, 0), 1.5) - 128)
    ground = ~grown(view.sky, 3)
    picture = np.zeros((*view.sky.shape, 4), np.uint8)
    picture[ground & (strength > np.quantile(strength, 1 - _SHARE_OF_EDGES))] = _EDGE
    picture[grown(view.sky, 1) & ~shrunk(view.sky, 1)] = _SKYLINE
    return cv2.imencode(".png", picture)[1].tobytes()
