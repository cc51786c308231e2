"""Whether a document is valid, and whether a host can run it."""
