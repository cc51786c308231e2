"""The research example: its source, its document, an input, and two scripts of answers."""
