"""The drmg command: parsing and printing only."""
