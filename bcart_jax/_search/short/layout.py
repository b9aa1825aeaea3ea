"""The structures of `cpp/search/short/table.h` and `card.h`, which document their fields."""

import numpy as np

from bcart_jax._native.structures import structure

Column = structure(
    "codes:* is_wide:i n_codes:i categorical:i has_missing:i shift:i n_bins:i byte:i direction:i "
    "stand_in:i log_prior:f log_density:f hurdle:f"
)
Reading = structure("n:i at:* units:*")
Family = structure("kind:i sums:Reading constants:* n_tabulated:i tabulated:*", Reading=Reading)
SearchTable = structure(
    "n_rows:i n_columns:i n_bytes:i words:i zoom_bits:i columns:* bins:* "
    "n_binned:i n_statistics:i weight_at:i statistics:* least_size:f "
    "rough:Family exact:Family is_rough:i costs:* "
    "ratio:Reading prior_denominator:f prior_numerator:f "
    "contrasts:Reading is_multinomial:i n_clusters:i clusters:* opening_cost:f "
    "most_leaves:i max_depth:i depth_is_free:i by_leaves:* by_split_depth:* top:*",
    Reading=Reading,
    Family=Family,
)
Sample = structure("counts:* grain:f cluster_repeats:* error_rate:f shape:f base:f")
Callbacks = structure("score:* card:* slot:i")
Batch = structure("words:* n_jobs:i stride:i room:i cells:* notes:* job_cells:i job_notes:i")
Settings = structure("seed:i every_size:i scans_densely:i negligible:f is_cancelled:*")
DESCRIPTION = np.dtype("i8,i8,u8,f8,f8")  # of a tree: its leaves, words, outline, weight and gain
