"""Running simulated devices, in this process or on Ray."""
