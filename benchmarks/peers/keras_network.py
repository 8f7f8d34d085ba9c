"""VisionAir's network and loss as a Keras model, for peers to train. Needs only NumPy of ours."""

from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from visionair_model.model.descent import TOWER_RATES, Batch
from visionair_model.model.network import forward, initial_weights
from visionair_model.model.spec import CURRENT
from visionair_model.model.tensorflow_descent import losses

# On a usual device. Our learning rate is that of a whole epoch.
_STEPS_AN_EPOCH = 3


class Towers(keras.layers.Layer):
    def build(self, input_shape: Any) -> None:
        self.parts = {
            name: self.add_weight(part.shape, keras.initializers.Constant(part), name=name)
            for name, part in CURRENT.split(initial_weights(CURRENT, 0)).items()
        }

    def call(self, rows: Any) -> Any:
        parts = {name: tf.convert_to_tensor(part) for name, part in self.parts.items()}
        return tf.transpose(forward(CURRENT, parts, rows, tf.nn.relu).outputs)


def loss(labels: Any, outputs: Any) -> Any:
    """`labels` is a packed `Batch` without its columns."""
    return losses(tf, tf.transpose(outputs), Batch.of(labels))


def new_model(learning_rate: float) -> keras.Model:
    model = keras.Sequential([keras.Input((len(CURRENT.design_columns),)), Towers()])
    step_size = learning_rate * float(TOWER_RATES.min()) / _STEPS_AN_EPOCH
    model.compile(keras.optimizers.SGD(step_size), loss)
    return model


def devices_in(path: Path) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each device's rows and labels, from the file that `rounds.py` writes."""
    rows, labels, device = map(dict(np.load(path)).get, ("rows", "labels", "device"))
    return [(rows[device == one], labels[device == one]) for one in np.unique(device)]


def mean_loss(model: keras.Model, devices: list[tuple[np.ndarray, np.ndarray]]) -> float:
    rows, labels = map(np.concatenate, zip(*devices, strict=True))
    return float(np.mean(loss(labels, model(rows))))
