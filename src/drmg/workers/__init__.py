"""Processes that share work: on this machine, or on a Dask cluster. Nothing here imports the rest of drmg."""
