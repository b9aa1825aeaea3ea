"""Finding a best tree: greedy growth, and the short tree."""
