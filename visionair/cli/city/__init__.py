"""The `city` commands."""
