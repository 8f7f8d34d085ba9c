"""One training run, federated or central, from its plan to its results."""
