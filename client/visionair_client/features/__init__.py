"""What one photo says by itself: its sky, its haze, and whether it can be used."""
