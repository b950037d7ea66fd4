"""Where each agent keeps its notes: a file for each vendor."""
