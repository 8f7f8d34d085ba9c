"""What a device does with its labels."""
