"""Real agent clients, against a mock model on loopback. `make test-agents` runs these."""
