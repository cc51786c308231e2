"""One module for each command. Only the one that is run gets imported."""
