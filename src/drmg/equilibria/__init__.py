"""Equilibria of one stage game."""
