"""PM2.5 between stations: kriging, its correction and its interval."""
