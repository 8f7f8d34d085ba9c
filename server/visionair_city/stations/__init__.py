"""A city's stations: where they are, and what they read."""
