"""One plan for each kind of node. A plan is compiled once and shared by every run."""
