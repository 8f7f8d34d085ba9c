"""The regressor: its inputs, layers, training, intervals and checkpoint."""
