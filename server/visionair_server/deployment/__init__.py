"""A federation between machines: the server folder, the TLS endpoint and the schedule."""
