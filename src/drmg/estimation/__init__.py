"""Counts of what happened, and what they prove."""
