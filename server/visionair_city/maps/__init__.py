"""What the city model gives out: a grid, a picture, a table of places."""
