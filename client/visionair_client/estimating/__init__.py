"""From a measured photo to PM2.5, its interval and its explanation."""
