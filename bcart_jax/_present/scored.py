"""The account of a user's own tree, beside the short tree."""

import math
from collections.abc import Iterable
from typing import Any

from bcart_jax._formatting import percent, quantity
from bcart_jax._present.account import Account, Grid, Part
from bcart_jax._search.short.scoring import ScoredTree


class ToldScore(Account, ScoredTree):
    """Printing it gives the comparison, and the stability of each split."""

    @property
    def headline(self) -> str:
        return "Your tree, beside the short tree"

    def _parts(self) -> Iterable[Part]:
        splits = self.splits[["rule", "rows", "stability"]].rename(columns={"rule": "your split"})
        for table in self.comparison.reset_index(), splits:
            yield Grid([dict(map(_cell, row.items())) for row in table.to_dict("records")])

    def _values(self) -> dict[str, Any]:
        splits = self.splits[["column", "rule", "rows", "stability", "twins"]]
        tables = {"splits": splits, "comparison": self.comparison}
        records = {name: table.reset_index().to_dict("records") for name, table in tables.items()}
        return {"tree": self.tree.summary(), **records}


def _cell(item: tuple[str, Any]) -> tuple[str, str]:
    name, value = item
    if isinstance(value, bool):
        value = "yes" if value else "no"
    elif not isinstance(value, str):
        value = "" if math.isnan(value) else (percent if "stability" in name else quantity)(value)
    return name.replace("_", " ").capitalize(), value
