"""Sweeps, reproductions and reports."""
