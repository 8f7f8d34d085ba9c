"""Tables of labelled photos: reading one, and building one from photos and readings."""
