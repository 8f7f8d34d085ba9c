"""From the evidence about the air to one distribution of PM2.5."""
