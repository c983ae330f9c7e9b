"""Learners that draw from any state and joint action."""
