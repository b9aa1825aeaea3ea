"""The stated limits on a table, and the code of a missing value."""

MISSING = 65535
MAX_ROWS = 1_000_000
MAX_COLUMNS = 1_000
MAX_LEVELS = 1_024
MAX_GIVEN_CUTS = 65_000
MAX_LEARNT_CUTS = 255


def check_training_size(rows: int, columns: int) -> None:
    """Refuse a training table that is past a limit."""
    if rows > MAX_ROWS:
        raise ValueError(
            f"The table has more rows than the limit of {MAX_ROWS:,} for training. "
            "Fit a sample, or merge repeated rows and pass their counts as weights."
        )
    if columns > MAX_COLUMNS:
        raise ValueError(
            f"The table has {columns:,} predictors, and the limit is {MAX_COLUMNS:,} columns. "
            "Choose fewer."
        )
