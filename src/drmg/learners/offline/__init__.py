"""Learners that read a log."""
