"""Five small example tables."""

import pandas as pd
from pyarrow import csv

from bcart_jax._data import example_path

__all__ = ["load"]


def load(name: str) -> pd.DataFrame:
    """Load an example table, with its target among the columns.

    They are `kyphosis` (target `Kyphosis`), `ozone` (`ozone` or `partial`), `five_leaf` (`y`),
    `biopsy` (`class`) and `colon` (`time` in days, with the event `status` and the arm `rx`).
    `_data/examples/CREDITS.md` gives each one's source and terms.

    >>> load("kyphosis").shape
    (81, 4)
    """
    return csv.read_csv(example_path(name)).to_pandas()
