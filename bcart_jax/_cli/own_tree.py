"""The file of `bcart fit --score-tree`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bcart_jax._cli.training_input import TrainingInput
from bcart_jax._model.given_splits import read_splits


def read_tree(path: str, training: TrainingInput, model: Mapping[str, Any]) -> Any:
    """Before the fit, so that a misspelt split costs no time. A tree's summary serves too."""
    data = training.prepared(model)
    try:
        tree = json.loads(Path(path).read_bytes())
        splits = tree.get("splits", tree) if isinstance(tree, dict) else tree
        read_splits(splits, data)
    except ValueError as error:
        raise ValueError(f"In the --score-tree file {path!r}: {error}") from error
    return splits
