"""Five small example tables."""

import pandas as pd
from pyarrow import csv

from bcart_jax._data import example_path

__all__ = ["load"]


def load(name: str) -> pd.DataFrame:
    """Load an example table, with its target among the columns.

    - `kyphosis` (target `Kyphosis`): 81 children after spinal surgery. From Chambers and Hastie,
      Statistical Models in S (1992), by way of R's rpart.
    - `ozone` (target `ozone` or `partial`): the 111 complete days of R's airquality, measured in
      New York in 1973 (Bruntz, Cleveland, Kleiner and Warner, 1974). `ozone` is the cube root of
      the concentration, and `partial` is that less a smooth effect of `radiation`.
    - `five_leaf` (target `y`): simulated from the five-leaf tree in Chipman, George and McCulloch
      (1998).
    - `biopsy` (target `class`): the 683 complete cases of R's MASS::biopsy, breast biopsies from
      Wisconsin that W. H. Wolberg classified.
    - `colon` (target `time`, in days, with the event `status`): deaths in two arms, `rx`, of a
      trial of chemotherapy after surgery for colon cancer. From Moertel and others (1990), by way
      of R's survival::colon.

    >>> load("kyphosis").shape
    (81, 4)
    """
    return csv.read_csv(example_path(name)).to_pandas()
