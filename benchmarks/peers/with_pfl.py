"""Rounds of FedAvg in Apple's pfl. `rounds.py` runs this in pfl's own environment."""

import json
import sys
import time
from pathlib import Path

import keras
from keras_network import devices_in, mean_loss, new_model
from pfl.aggregate.simulate import SimulatedBackend
from pfl.aggregate.weighting import WeightByDatapoints
from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
from pfl.callback.base import TrainingProcessCallback
from pfl.data import FederatedDataset, get_user_sampler
from pfl.data.dataset import Dataset
from pfl.hyperparam import NNEvalHyperParams, NNTrainHyperParams
from pfl.metrics import Metrics
from pfl.model.tensorflow import TFModel


class Clock(TrainingProcessCallback):
    def __init__(self) -> None:
        self.times = []

    def after_central_iteration(self, *_: object, **__: object) -> tuple[bool, Metrics]:
        self.times.append((time.process_time(), time.perf_counter()))
        return False, Metrics()


def main(data: Path, rounds: int, epochs: int, batch_size: int, learning_rate: float) -> dict:
    devices, model, clock = devices_in(data), new_model(learning_rate), Clock()
    datasets = [Dataset(device, user_id=str(number)) for number, device in enumerate(devices)]
    sampler = get_user_sampler("minimize_reuse", list(range(len(devices))))
    users = FederatedDataset(datasets.__getitem__, sampler)
    before, step_size = mean_loss(model, devices), float(model.optimizer.learning_rate.numpy())
    FederatedAveraging().run(
        # pfl evaluates in the first round, which is not timed, and then no more.
        NNAlgorithmParams(rounds, rounds + 1, train_cohort_size=len(devices), val_cohort_size=0),
        SimulatedBackend(users, users, postprocessors=[WeightByDatapoints()]),
        TFModel(model, {}, keras.optimizers.SGD(1.0)),
        NNTrainHyperParams(
            local_num_epochs=epochs, local_learning_rate=step_size, local_batch_size=batch_size
        ),
        NNEvalHyperParams(local_batch_size=None),
        callbacks=[clock],
        send_metrics_to_platform=False,
    )
    return {"times": clock.times, "loss": [before, mean_loss(model, devices)]}


if __name__ == "__main__":
    print(json.dumps(main(Path(sys.argv[1]), **json.loads(sys.argv[2]))))
