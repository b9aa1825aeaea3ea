"""A user's table to binned integer columns, and cuts back to the user's terms."""

from bcart_jax._data.column import Column
from bcart_jax._data.decision import Decision
from bcart_jax._data.design import Design
from bcart_jax._data.example_files import EXAMPLES, example_path
from bcart_jax._data.learning import learn_schema
from bcart_jax._data.limits import MAX_COLUMNS, MAX_GIVEN_CUTS, MAX_LEVELS, MAX_ROWS, MISSING
from bcart_jax._data.sampling import Sampling
from bcart_jax._data.schema import Schema
from bcart_jax._data.tables import n_rows, select_columns, take_rows
from bcart_jax._data.target import labels_from_json, labels_to_json, unusable_targets
from bcart_jax._data.training import TrainingData, prepare

__all__ = [
    "EXAMPLES",
    "MAX_COLUMNS",
    "MAX_GIVEN_CUTS",
    "MAX_LEVELS",
    "MAX_ROWS",
    "MISSING",
    "Column",
    "Decision",
    "Design",
    "Sampling",
    "Schema",
    "TrainingData",
    "example_path",
    "labels_from_json",
    "labels_to_json",
    "learn_schema",
    "n_rows",
    "prepare",
    "select_columns",
    "take_rows",
    "unusable_targets",
]
