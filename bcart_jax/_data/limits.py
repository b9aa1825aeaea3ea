"""The stated limits on a table, and the code of a missing value."""

MISSING = 65535
MAX_ROWS = 1_000_000  # for the posterior and the classic methods
MAX_SHORT_ROWS = 50_000_000  # for the short tree and the effect tree
MAX_COLUMNS = 1_000
MAX_FILE_COLUMNS = 2_000  # Room for columns that are not predictors.
MAX_LEVELS = 1_024
MAX_GIVEN_CUTS = 65_000
MAX_LEARNT_CUTS = 255


def check_training_size(rows: int, columns: int, most_rows: int = MAX_SHORT_ROWS) -> None:
    """Refuse a training table that is past a limit."""
    if rows > most_rows:
        remedy = "Fit a sample, or merge repeated rows and pass their counts as weights."
        if most_rows < MAX_SHORT_ROWS:
            remedy += f" The short tree (--method short) takes {MAX_SHORT_ROWS:,} rows."
        raise ValueError(
            f"The table has more rows than the limit of {most_rows:,} for training. {remedy}"
        )
    if columns > MAX_COLUMNS:
        raise ValueError(
            f"The table has {columns:,} predictors, and the limit is {MAX_COLUMNS:,} columns. "
            "Choose fewer."
        )


def check_file_width(columns: int) -> None:
    if columns > MAX_FILE_COLUMNS:
        raise ValueError(
            f"The file has {columns:,} columns. The limit is {MAX_FILE_COLUMNS:,}, of which "
            f"{MAX_COLUMNS:,} may be predictors. Save fewer."
        )
