"""The experiments behind `drmg reproduce`, and their study files."""
