"""Files: tables in, results out."""
