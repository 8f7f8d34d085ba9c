"""VisionAir's network and loss as a Keras model, for peers to train. Needs only NumPy of ours."""

from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from visionair_model.model.descent import HUBER
from visionair_model.model.network import forward, initial_weights
from visionair_model.model.spec import CURRENT, MEMBERS


class Members(keras.layers.Layer):
    def build(self, input_shape: Any) -> None:
        self.parts = {
            name: self.add_weight(part.shape, keras.initializers.Constant(part), name=name)
            for name, part in CURRENT.split(initial_weights(CURRENT, 0)).items()
        }

    def call(self, rows: Any) -> Any:
        parts = {name: tf.convert_to_tensor(part) for name, part in self.parts.items()}
        return tf.transpose(forward(CURRENT, parts, rows, tf.nn.relu).log_pm25)


def loss(labels: Any, outputs: Any) -> Any:
    """`labels` holds log PM2.5, and the member that must not train on the row."""
    error = tf.abs(outputs - labels[:, :1])
    within = tf.minimum(error, HUBER)
    trains = 1 - tf.one_hot(tf.cast(labels[:, 1], tf.int32), MEMBERS)
    return tf.reduce_sum(trains * within * (error - within / 2), axis=1)


def new_model(learning_rate: float) -> keras.Model:
    model = keras.Sequential([keras.Input((len(CURRENT.design_columns),)), Members()])
    model.compile(keras.optimizers.SGD(learning_rate), loss)
    return model


def devices_in(path: Path) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each device's rows and labels, from the file that `rounds.py` writes."""
    rows, labels, device = map(dict(np.load(path)).get, ("rows", "labels", "device"))
    return [(rows[device == one], labels[device == one]) for one in np.unique(device)]


def mean_loss(model: keras.Model, devices: list[tuple[np.ndarray, np.ndarray]]) -> float:
    rows, labels = map(np.concatenate, zip(*devices, strict=True))
    return float(np.mean(loss(labels, model(rows))))
