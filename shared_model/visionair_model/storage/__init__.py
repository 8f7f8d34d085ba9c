"""Versioned, atomic and private files."""
