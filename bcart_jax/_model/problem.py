"""A table and a model together: everything that defines one posterior."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float64

from bcart_jax._arrays import AnyArray
from bcart_jax._data import TrainingData
from bcart_jax._model.constraints import (
    Constraints,
    constraints_of,
    holds_top,
    with_directions,
)
from bcart_jax._model.fixed_point import to_fixed_point
from bcart_jax._model.leaves import LeafModel, make_leaf
from bcart_jax._model.oblique import column_shares, with_combinations
from bcart_jax._model.rule_prior import RuleSpace, log_rule_prior, lookup, rule_space
from bcart_jax._model.settings import number, one_of, whole_number
from bcart_jax._model.shape_priors import ShapePrior, prior_settings, shape_prior
from bcart_jax._model.top_splits import check_room, check_top, read_top
from bcart_jax._tree.arrays import MAX_DEPTH, MAX_LEAVES, Tree, depth

MAX_STATISTICS = 1024


class Model(NamedTuple):
    """The part of a problem that compiled code needs in order to weigh a tree."""

    rules: RuleSpace
    shape: ShapePrior
    leaf: LeafModel
    units: Float64[AnyArray, "statistics"]  # what one integer step of each is worth
    constraints: Constraints | None = None


@dataclass(frozen=True, eq=False)
class Problem:
    data: TrainingData  # without the user's own table
    features: np.ndarray | None  # what the leaf model needs of the training rows to predict them
    model: Model
    statistics: np.ndarray  # int64[rows, statistics], the weight first
    min_count: int  # `min_samples_leaf` in the weight's integer units
    min_samples_leaf: float
    max_depth: int
    max_leaves: int
    prior: dict[str, Any]

    @property
    def top(self) -> Tree | None:
        """The splits that the user fixed."""
        constraints = self.model.constraints
        return constraints.top if constraints and constraints.top.n_leaves > 1 else None

    @property
    def is_monotone(self) -> bool:
        return any(column.direction for column in self.data.schema.columns)

    @property
    def fewest_leaves(self) -> int:
        return int(self.top.n_leaves) if self.top else 1

    @property
    def most_leaves(self) -> int:
        """No allowed tree has more."""
        by_rows = int(self.statistics[:, 0].sum()) // self.min_count
        if self.model.rules.n_shares == 0:
            return 1
        return max(1, min(self.max_leaves, 2**self.max_depth, by_rows, self.data.n_rows))


def with_max_leaves(problem: Problem, max_leaves: int) -> Problem:
    """The same problem under another cap. One with nothing to explain keeps its single leaf."""
    statistics = problem.statistics
    unweighted = statistics[:, 1:] // np.maximum(statistics[:, :1], 1)
    check_room(problem.top, max_leaves, problem.max_depth)
    max_leaves = problem.fewest_leaves if np.all(unweighted == unweighted[0]) else max_leaves
    shape = shape_prior(problem.prior, max_leaves, problem.max_depth)
    return replace(problem, model=problem.model._replace(shape=shape), max_leaves=max_leaves)


def read_max_depth(given: Any) -> int:
    return MAX_DEPTH if given is None else whole_number(given, "max_depth", 0, MAX_DEPTH)


def make_problem(
    data: TrainingData,
    *,
    prior: Any = None,
    leaf: Any = None,
    splits: str = "axis",
    min_samples_leaf: float = 5,
    max_depth: int | None = None,
    max_leaves: int | None = None,
    monotonic_cst: Any = None,
    top_splits: Any = None,
    baseline: Any = None,
) -> Problem:
    min_samples_leaf = number(min_samples_leaf, "min_samples_leaf", above=0)
    if min_samples_leaf < 1:  # A share of the rows, as in scikit-learn.
        rows = round(data.total_weight / data.row_weight, 6)
        min_samples_leaf = max(1.0, float(math.ceil(min_samples_leaf * rows)))
    least, max_depth = min_samples_leaf * data.row_weight, read_max_depth(max_depth)
    if max_leaves is None:
        max_leaves = max(1, int(min(MAX_LEAVES, data.total_weight / least + 1e-9)))
    max_leaves = whole_number(max_leaves, "max_leaves", 1, MAX_LEAVES)
    prior = prior_settings(prior)
    if data.classes is not None and len(data.classes) > MAX_STATISTICS:
        raise ValueError(
            f"The target has {len(data.classes):,} classes, past the limit of {MAX_STATISTICS:,}. "
            "Merge classes or, if it is a quantity, fit a regression."
        )
    leaf_model = make_leaf(leaf, data, baseline)
    row_statistics = leaf_model.row_statistics(data)
    statistics, units = to_fixed_point(row_statistics, data.weights)
    data, top = read_top(top_splits, with_directions(data, monotonic_cst, leaf_model))
    if top:
        check_room(top, max_leaves, max_depth)
        check_top(top, data, leaf_model, statistics * units, least)
    if np.all(row_statistics == row_statistics[0]):
        # With nothing to explain, a split would show only the prior's taste.
        max_leaves = int(top.n_leaves) if top else 1
    optional = tuple(data.schema.names[position] for position in leaf_model.outcome_columns)
    data = replace(data, schema=replace(data.schema, optional=optional))
    if one_of(splits, ("axis", "oblique"), "splits") == "oblique":
        if any(column.direction for column in data.schema.columns):
            raise ValueError('Oblique splits cannot honour monotonic_cst. Use splits="axis".')
        data = with_combinations(data, leaf_model.reserved_columns)
    features = leaf_model.features(data.schema, data.X)
    limits = min_samples_leaf, max_depth, max_leaves
    return assemble_problem(data, leaf_model, features, statistics, units, prior, *limits, top)


PROBLEM_SETTINGS = tuple(make_problem.__kwdefaults__ or ())


def assemble_problem(
    data: TrainingData,
    leaf: LeafModel,
    features: np.ndarray | None,
    statistics: np.ndarray,
    units: np.ndarray,
    prior: dict[str, Any],
    min_samples_leaf: float,
    max_depth: int,
    max_leaves: int,
    top: Tree | None = None,
) -> Problem:
    """From checked settings and what was read from the user's table: all that a file keeps."""
    rules = rule_space(
        data.schema.columns, column_shares(data.schema.columns, leaf.reserved_columns)
    )
    shape = shape_prior(prior, max_leaves, max_depth)
    model = Model(rules, shape, leaf, units, constraints_of(data, top, rules.words))
    # The one-leaf tree is allowed even on a table too small for it.
    least = min_samples_leaf * data.row_weight
    min_count = math.ceil(min(least / units[0], statistics[:, 0].sum()))
    limits = min_count, min_samples_leaf, max_depth, max_leaves
    return Problem(replace(data, X=None), features, model, statistics, *limits, prior)


def log_prior(model: Model, tree: Tree) -> Array:
    """The shape prior times the rule priors; minus infinity past a limit, or under another top."""
    by_split = lookup(model.shape.by_split_depth, depth(tree.positions))
    by_split += log_rule_prior(model.rules, tree.rules)
    by_leaves = lookup(model.shape.by_leaves, tree.n_leaves)
    if model.constraints:
        by_leaves = jnp.where(holds_top(model.constraints.top, tree), by_leaves, -jnp.inf)
    return by_leaves + jnp.where(tree.positions > 0, by_split, 0.0).sum()


def in_units(model: Model, sums: Any) -> Any:
    """Integer sums `[statistic, ...]` as the floats that a leaf model takes."""
    return sums * model.units.reshape((-1,) + (1,) * (sums.ndim - 1))


def _over_leaves(values: Array, sums: Array) -> Array:
    return jnp.where(sums[0] > 0, values, 0.0).sum(axis=-1)


def log_likelihood(model: Model, sums: Array) -> Array:
    """Of one tree, from its integer sums `[statistic, leaf]`."""
    terms = model.leaf.terms(in_units(model, sums))
    return model.leaf.log_likelihood(tuple(_over_leaves(term, sums) for term in terms))


def loss(model: Model, sums: Array) -> Array:
    """One tree's deviance or RSS, from its integer sums."""
    return model.leaf.total_loss(_over_leaves(model.leaf.loss(in_units(model, sums)), sums))
