"""What differs between coding agents, a file for each vendor."""
