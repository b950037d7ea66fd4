"""What an agent is told, within a token budget: the brief and handoffs."""
