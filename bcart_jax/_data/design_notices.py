"""What the user is told of how the weights were read, and of rows that are not independent."""

from bcart_jax._data.design import Design, Floats
from bcart_jax._data.hidden_groups import find_hidden_groups
from bcart_jax._data.training import TrainingData
from bcart_jax._errors import listing
from bcart_jax._notices import note, notify

FEWEST_GROUPS = 5  # one for each fold
_FEW_DEGREES = 14
_LIGHT_WEIGHT = 0.1
_FEW_COPIES = 0.02  # of the rows. Many an ordinary table has so many.


def tell_of_design(data: TrainingData, min_samples_leaf: object) -> None:
    design = data.design
    worth = f"{design.effective_weights.sum():,.0f}"
    if design.kind == "sampling":
        note(
            "The weights are read as sampling weights: values are of the population, and the "
            f"{data.n_rows:,} rows are worth about {worth} of equal weight."
        )
    elif (design.weights != 1).any():
        rows = f"{data.n_rows:,} rows stand for {design.weights.sum():,.10g}"
        note(f"The weights are read as repeats: the {rows}.")
        _warn_of_light_weights(design.weights, min_samples_leaf)
    if design.copies is not None:
        total = design.rows.sum()
        (notify if design.n_units < (1 - _FEW_COPIES) * total else note)(
            f"{total - design.n_units:,.0f} of the {total:,.0f} rows seem "
            "to be copies of others, since independent rows would hardly coincide like this. "
            "Copies count in the values but add no evidence, so the table is worth about "
            f'{worth} rows. If each was observed on its own, set weight_kind="repeats" '
            "(--weight-kind repeats)."
        )
    if design.groups is not None:
        _tell_of_groups(design)


def tell_of_hidden_groups(data: TrainingData) -> None:
    if data.design.groups is None and (found := find_hidden_groups(data)):
        notify(
            f"The rows seem to come in about {found.n_groups:,} groups: within each, "
            f"{listing(found.columns)} stay{'s' * (len(found.columns) == 1)} the same, and the "
            "outcomes are alike. The rows are taken as independent, so a split on such a column "
            "may look sure and hold for these groups only. To allow for that, give a short or "
            "effect tree each row's group: groups= in Python, or --groups COLUMN."
        )


def _tell_of_groups(design: Design) -> None:
    groups = f"{design.n_units:,.0f} group{'s' * (design.n_units > 1)}"
    if design.strata is not None:
        groups += f" in {design.strata.max() + 1:,} strata"
    if design.degrees < FEWEST_GROUPS - 1:
        raise ValueError(
            f"With only {groups}, chance differences between groups cannot be measured. That "
            f"takes at least {FEWEST_GROUPS}, and one more for each further stratum. Give smaller "
            "groups or, if these are all that matter, make their column a predictor instead."
        )
    if design.degrees < _FEW_DEGREES:
        notify(
            f"The rows come in only {groups}. So few give wide intervals and rough stabilities, "
            "and only a large difference between groups can be told from chance."
        )
    else:
        note(f"The rows come in {groups}, and only whole groups count as independent.")


def _warn_of_light_weights(weights: Floats, min_samples_leaf: object) -> None:
    """Weights that were scaled to a sum of 1, or 100, stand for too few rows."""
    rows, total = len(weights), float(weights.sum())
    # A setting that is no number is reported by the fit.
    forbid_splits = (
        isinstance(min_samples_leaf, int | float) and total < 2 * min_samples_leaf <= rows
    )
    if forbid_splits or total < _LIGHT_WEIGHT * rows:
        effect = ", which is too few for any split" * forbid_splits
        notify(
            f"A weight counts repeats of its row, so the weights of these {rows:,} rows stand for "
            f"only {total:.3g} in all{effect}. If they are relative, multiply them by "
            f"{rows / total:.6g}."
        )
