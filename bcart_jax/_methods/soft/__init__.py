"""A hierarchical mixture of experts (Jordan and Jacobs, 1994) on a fixed shape."""
