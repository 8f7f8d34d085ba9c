"""The readings and city map that a server sends to every device."""
