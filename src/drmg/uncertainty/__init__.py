"""Balls of dynamics around a row, one file a ball."""
