"""Learners that play episodes, and the loop that runs them."""
