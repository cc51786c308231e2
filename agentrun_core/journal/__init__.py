"""The append-only log that lets a run resume without repeating a write."""
