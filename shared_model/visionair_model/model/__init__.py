"""The network: its inputs, layers, training and checkpoint."""
