"""All that only format 1 needs: its objects, and what it takes to go on with one of its runs."""
