"""The health of a camera, as one of its frames shows it."""

from dataclasses import dataclass
from enum import StrEnum


class CameraState(StrEnum):
    OK = "ok"
    FROZEN = "frozen"
    MOVED = "moved"
    DIRTY = "dirty"
    """Anything veils the near ground that is not the air: dirt, fog on the lens, or snow."""
    REPLACED = "replaced"
    DOWN = "down"


@dataclass(frozen=True)
class Health:
    state: CameraState = CameraState.OK
    reason: str = ""
    """A sentence, unless all is well."""

    @property
    def is_in_doubt(self) -> bool:
        """Whether the view's calibration may not hold for this frame."""
        return self.state in (CameraState.DIRTY, CameraState.REPLACED)


HEALTHY = Health()
