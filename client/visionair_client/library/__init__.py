"""The photos that a device keeps, with their labels and conditions."""
