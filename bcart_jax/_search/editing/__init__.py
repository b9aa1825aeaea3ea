"""Changes that a person makes to a short tree, each with what it costs."""
