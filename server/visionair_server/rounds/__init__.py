"""Federated rounds, the same in a simulation and on a real server."""
