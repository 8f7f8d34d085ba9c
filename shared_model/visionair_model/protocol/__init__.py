"""What a server and its devices say to each other."""
