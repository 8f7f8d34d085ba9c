"""The read-only page of a monitor, served or written out as files."""
