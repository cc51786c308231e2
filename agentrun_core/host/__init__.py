"""The host: who answers, with which tools, grants and limits."""
