"""Making the bulletin that every device downloads."""
