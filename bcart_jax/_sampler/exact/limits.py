"""Where the exact engine stops: at about a minute and a gigabyte."""

MOST_RULES = 100_000
MOST_RULE_TABLE = 20_000_000  # rules x distinct rows
MOST_ROW_SETS = 1_000_000
MOST_MEMBERS = 10**9  # row sets x distinct rows
MOST_SPLITS = 15_000_000
MOST_TRIALS = 10**11  # row sets x rules x (distinct rows + OVERHEAD_IN_ROWS)
OVERHEAD_IN_ROWS = 600  # what trying a rule costs, besides reading the rows
MOST_SCORING = 30_000_000  # row sets x the leaf model's cost
MOST_SLOTS = 8_000_000
MOST_SLOT_INDEX = 60_000_000
MOST_WORK = 8 * 10**9  # terms x (lanes + OVERHEAD_IN_LANES)
OVERHEAD_IN_LANES = 20  # what listing a term costs, besides adding it up


def check_size(size: float, limit: int, cause: str) -> None:
    if size > limit:
        raise ValueError(
            f"This problem is too large for the exact sampler: {cause}. Sample it instead, with "
            'the default sampler "tempered". For an exact answer, use fewer columns, levels or '
            "cuts, raise min_samples_leaf, or lower max_depth or max_leaves."
        )
