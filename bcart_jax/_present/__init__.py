"""Text, JSON, plots and HTML, from one account of a result."""
