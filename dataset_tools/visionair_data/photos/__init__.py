"""From a file that a camera saved to pixels, a time and a place."""
