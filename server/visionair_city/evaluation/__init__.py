"""Scoring the map at stations that are held out."""
