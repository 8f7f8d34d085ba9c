"""The phone app: the device's own Python and page, built to run in a browser."""
