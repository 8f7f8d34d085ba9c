"""How a device is asked to train."""

from dataclasses import dataclass, fields

from visionair_model.errors import InputError

# These limits are inclusive. They also bound the work that a server can ask of a device.
_LIMITS = {
    "epochs": (1, 100),
    "batch_size": (1, 1024),
    "learning_rate": (1e-6, 1),
    "l2": (0, 100),
    "proximal_mu": (0, 10),
    "clip_norm": (1e-6, 1000),
}


@dataclass(frozen=True)
class Recipe:
    """The sweep `examples/open-questions.toml` compares other `epochs` and `batch_size`."""

    epochs: int = 3
    batch_size: int = 8
    learning_rate: float = 0.25
    """This rate is for a whole epoch, and is divided among the epoch's steps."""
    l2: float = 20.0
    """The L2 penalty is divided by the number of photos, so it fades as they grow in number."""
    proximal_mu: float = 0.0
    """FedProx's pull towards the checkpoint (Li et al. 2020)."""
    clip_norm: float = 1.0
    """The longest update that a device sends."""

    def __post_init__(self) -> None:
        for field in fields(self):
            low, high = _LIMITS[field.name]
            if not low <= (value := getattr(self, field.name)) <= high:
                raise InputError(f"{field.name} is {value}; choose from {low:g} to {high:g}")
