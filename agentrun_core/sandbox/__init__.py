"""JavaScript in child processes that have no files, network or environment."""
