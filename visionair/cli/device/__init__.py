"""Commands for a person with photos."""
