"""Fits to draw and to report, on a table whose names look like markup."""

import functools

import numpy as np

from tests import small_fits

NAMES = (
    "dose in $mg$",
    "<b>group</b>",
    "Household income in the year before enrolment, in dollars of 2015",
)
SCRIPT = "<script>alert(1)</script>"


def table(rows=60):
    X, y = small_fits.steps_table(rows)
    X["group"] = X["group"].map({"a": "$_$", "b": SCRIPT, "c": "R&D"})
    return X.set_axis(NAMES, axis=1), y.rename("</title><i>$y$")


@functools.cache
def sampled(**params):
    return small_fits.regressor(**params).fit(*table())


@functools.cache
def exact_classes(max_depth=2):
    X, y = table()
    classes = np.array(["$low$", "<mid>", "high"])[np.digitize(y, [3, 12])]
    return small_fits.classifier(sampler="exact", max_depth=max_depth).fit(X, classes)
