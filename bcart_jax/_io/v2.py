"""Format 2 as the plain data of the current format. Files of format 1 pass through it too.

A key that was only added needs no step here: its `Key` gives a `default`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Keys = dict[str, Any]


def _effects(keys: Keys) -> Keys:
    """Format 2 had one treatment, which was randomised."""
    design, policy, arms = keys["design"], keys["policy"], keys.pop("arms")
    higher, found = policy and policy["higher_is_better"], keys["short"]["leaf_values"]
    design = design | {
        "treated": [design["treated"]],
        "randomised": True,
        "higher_is_better": higher,
    }
    return keys | {
        "design": design,
        "rows": arms[["control_rows", "treated_rows"]].to_numpy(),
        "outcomes": arms[["control_outcome", "treated_outcome"]].to_numpy(),
        "estimates": np.column_stack([found[name] for name in ("values", "lower", "upper")])[
            :, None
        ],
        "overall": np.array(
            [[keys["overall"][name] for name in ("value", "lower", "upper")]], float
        ),
        "agreement": np.full(len(arms), np.nan),
        "policy": policy
        and {"costs": [policy["cost"]], "higher_is_better": higher, "budget": None},
    }


# By a record's name: from its keys in format 2, with the records in them untouched, to today's.
STEPS: dict[str, Callable[[Keys], Keys]] = {"effects": _effects}
