"""Counts, confidence sets, the bounds that follow from them, and why a bound is wide."""
