"""What lies around a place: venues, roads, traffic and trips. Every source is optional."""
