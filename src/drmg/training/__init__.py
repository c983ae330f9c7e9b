"""The one run loop, its sources of data, and checkpoints."""
