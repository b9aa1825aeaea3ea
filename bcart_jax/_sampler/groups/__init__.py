"""A group of restarts: its chains, what it has learned, and what it remembers of its draws."""
