"""Training that stays on one device: its personal model."""
