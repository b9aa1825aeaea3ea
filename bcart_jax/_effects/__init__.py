"""Effect trees: for whom a treatment works, and whether that is real."""
