import io
import itertools
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.patches import FancyBboxPatch
from sklearn.exceptions import NotFittedError

from bcart_jax import BayesianCARTRegressor, ShortTreeRegressor, plots
from bcart_jax._present.posterior import rivals_of
from bcart_jax._search.greedy import cart_sequence
from tests import grown, leaf_problems
from tests.shown_fits import NAMES, exact_classes, sampled, table

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
DOSE, GROUP, NOISE = NAMES


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def rendered_text(ax):
    """As a reader sees it: a formula would come out letter by letter."""
    file = io.BytesIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(file, format="svg")
    texts = ElementTree.fromstring(file.getvalue()).findall(".//{*}text")
    return " ".join(text.text or "" for text in texts)


def assert_readable(ax):
    ax.figure.draw_without_rendering()
    boxes = [box.get_window_extent() for box in ax.patches if isinstance(box, FancyBboxPatch)]
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
    for box in boxes:
        assert all(ax.figure.bbox.padded(1).contains(*corner) for corner in box.corners())
    for text in ax.texts:
        corners = text.get_window_extent().padded(-1).corners()
        assert any(all(box.contains(*corner) for corner in corners) for box in boxes), text


def random_tree(n_leaves, seed=0):
    problem = grown.problem_of(*table(400))
    splits = grown.random_splits(problem, n_leaves, np.random.default_rng(seed))
    return grown.tree_of(problem, splits)


@pytest.mark.parametrize("n_leaves", [1, 2, 7, 30])
@pytest.mark.parametrize("size", [None, (16, 7), (8, 14)])
def test_no_box_overlaps_and_text_stays_in_its_box(n_leaves, size):
    tree = random_tree(n_leaves)
    given = size and plt.subplots(figsize=size, layout="constrained")[1]
    ax = plots.tree(tree, ax=given)
    assert given in (None, ax)
    assert len(ax.patches) == 2 * n_leaves - 1
    assert_readable(ax)
    if size is None:
        assert min(text.get_fontsize() for text in ax.texts) > 7.4


def test_a_tree_shows_rules_values_rows_and_support():
    model = sampled()
    ax = plots.tree(model)
    text = rendered_text(ax)
    for node in model.modal_tree_.nodes[1:]:
        assert str(node.condition) in text
        assert not node.is_leaf or f"{node.label} node {node.id}, {node.rows:.0f} rows" in text
    assert text.count("%") == model.modal_tree_.n_leaves - 1 >= 3
    assert_readable(ax)
    assert rendered_text(plots.tree(model.modal_tree_, support=model.posterior_)) == text
    assert "%" not in rendered_text(plots.tree(model, support=False))


def test_max_depth_counts_the_leaves_that_it_hides():
    ax = plots.tree(random_tree(30), max_depth=0)
    assert "400 rows in 30 leaves" in rendered_text(ax)
    assert_readable(plots.tree(random_tree(30), max_depth=3))


def test_a_multiway_split_is_one_fork():
    problem = grown.problem_of(*table())
    splits = {1: grown.cut(0, 10), 3: grown.cut(0, 30), 7: grown.cut(0, 50)}
    ax = plots.tree(replace(grown.tree_of(problem, splits), merged=(3, 7)))
    assert len(ax.patches) == 5
    assert len({box.get_y() for box in ax.patches}) == 2
    assert_readable(ax)


@pytest.mark.parametrize("name", leaf_problems.CASES)
def test_leaves_with_models_show_them(name):
    tree = grown.tree_of(leaf_problems.tiny(name), {1: grown.cut(0, 0)})
    ax = plots.tree(tree)
    assert all(node.label in rendered_text(ax) for node in tree.nodes[1:])
    assert_readable(ax)


@pytest.mark.slow
def test_rivals_mark_what_the_first_tree_lacks():
    problem = sampled().posterior_.problem
    small = {1: grown.cut(0, 29)}
    trees = [grown.tree_of(problem, splits) for splits in (small, small | {2: grown.cut(0, 9)})]
    first, second = plots.rivals(sampled(), trees)
    assert [sum(box.get_linewidth() > 1 for box in ax.patches) for ax in (first, second)] == [0, 1]
    axes = plots.rivals(exact_classes(), 2, axes=plt.subplots(1, 2, figsize=(12, 5))[1])
    posterior = exact_classes().posterior_
    for ax, tree in zip(axes, [posterior.modal_tree, rivals_of(posterior, 1)[0][0]], strict=True):
        assert ax.get_title().startswith(f"{tree.n_leaves} leaves, probability")
        assert_readable(ax)


def test_bars_are_the_posteriors_numbers():
    posterior = sampled().posterior_
    bars = {round(b.get_center()[0]): b.get_height() for b in plots.leaf_count(posterior).patches}
    assert bars == {size: posterior.leaves["probability"][size] for size in bars}
    assert sum(bars.values()) > 0.99
    heights = [bar.get_height() for bar in plots.ladder(posterior).patches]
    np.testing.assert_array_equal(heights, posterior.ladder["rejection"][:-1])
    widths = [bar.get_width() for bar in plots.importance(posterior, top=2).patches]
    np.testing.assert_allclose(widths, np.sort(sampled().feature_importances_)[:0:-1])


def test_fit_by_size_sets_cart_beside_the_posterior():
    posterior = sampled().posterior_
    lines = {line.get_label(): line.get_xydata() for line in plots.fit_by_size(posterior).lines}
    cart = {tree.n_leaves: tree for tree in cart_sequence(posterior.problem)}
    for name, trees in ("Greedy CART", cart), ("Best fit found", posterior.best_fit_by_leaves):
        assert len(lines[name])
        assert all(trees[size].loss == loss for size, loss in lines[name])


def test_a_trace_has_a_line_for_each_restart():
    sizes = sampled().posterior_.draws.trees.n_leaves
    np.testing.assert_array_equal([li.get_ydata() for li in plots.trace(sampled()).lines], sizes)
    ends = [line.get_ydata()[-1] for line in plots.trace(sampled(), running_mean=True).lines]
    np.testing.assert_allclose(ends, sizes.mean(axis=1))


def test_partial_dependence_draws_curves_levels_and_classes():
    X, _ = table()
    [line] = plots.partial_dependence(sampled(), X, DOSE).lines
    expected = sampled().posterior_.partial_dependence(X, DOSE)["mean"]
    np.testing.assert_array_equal(line.get_xydata().T, [expected.index, expected])
    [dots] = plots.partial_dependence(sampled(), X, GROUP).lines
    assert np.ptp(dots.get_xdata()) == pytest.approx(4, abs=0.6)
    lines = plots.partial_dependence(exact_classes(), X, DOSE).lines
    np.testing.assert_allclose(sum(line.get_ydata() for line in lines), 1)
    last = exact_classes().classes_[-1]
    [line] = plots.partial_dependence(exact_classes(), X, DOSE, probability_of=last).lines
    np.testing.assert_array_equal(line.get_ydata(), lines[-1].get_ydata())


def test_the_map_shows_the_predictions_and_the_true_borders():
    model, (X, _) = sampled(), table()
    mesh, borders, dots = plots.partition(model, X, row=3).collections
    groups, doses = np.meshgrid(np.unique(X[GROUP]), X[DOSE], indexing="ij")
    cells = pd.DataFrame({DOSE: doses.ravel(), GROUP: groups.ravel(), NOISE: X[NOISE][3]})
    np.testing.assert_allclose(mesh.get_array().ravel(), model.predict(cells), atol=0.15)
    certain = np.array(borders.get_segments())[borders.get_colors()[:, 3] > 0.9]
    assert set(certain[certain[:, 0, 0] == certain[:, 1, 0], 0, 0]) == {29.5}
    assert len(dots.get_offsets()) == len(X)
    sd = plots.partition(model, X, [DOSE, GROUP], show="sd", row=3).collections[0].get_array()
    widths = np.diff(model.predict_interval(cells, 0.6827))[:, 0]
    assert sd.mean() == pytest.approx(widths.mean() / 2, rel=0.25)


@pytest.mark.filterwarnings("error:Glyph")
def test_a_letter_that_the_usual_font_lacks_comes_from_another():
    """One of matplotlib's own fonts has this one."""
    X = pd.DataFrame({"の": np.arange(60) % 3})
    model = ShortTreeRegressor(resamples=2, random_state=0).fit(X, X["の"] + np.sin(X.index) / 9)
    for ax in plots.tree(model), *plots.rivals(model):
        ax.figure.savefig(io.BytesIO(), format="png")


def test_names_stay_text_in_every_picture():
    X, y = table()
    for ax, names in (
        (plots.importance(sampled()), [DOSE, GROUP]),
        (plots.partial_dependence(sampled(), X, GROUP), [GROUP, y.name, "$_$"]),
        (plots.partial_dependence(exact_classes(), X, DOSE), [DOSE, *exact_classes().classes_]),
        (plots.partition(sampled(), X), [DOSE, GROUP, y.name, "$_$"]),
    ):
        text = rendered_text(ax)
        assert all(name in text for name in names), text


@pytest.mark.parametrize(
    ("error", "message", "draw"),
    [
        (NotFittedError, "not fitted", lambda X: plots.tree(BayesianCARTRegressor())),
        (TypeError, "has no posterior", lambda X: plots.leaf_count(sampled().modal_tree_)),
        (ValueError, "no chains", lambda X: plots.trace(exact_classes())),
        (ValueError, "no ladder", lambda X: plots.ladder(exact_classes())),
        (ValueError, "log_weight", lambda X: plots.trace(sampled(), "weight")),
        (ValueError, "two columns", lambda X: plots.partition(sampled(), X, [DOSE, 0])),
        (ValueError, "no column", lambda X: plots.partition(sampled(), X, [DOSE, "age"])),
        (ValueError, "no class", lambda X: plots.partition(exact_classes(), X, probability_of=1)),
        (ValueError, "as many axes", lambda X: plots.rivals(sampled(), axes=[plt.gca()])),
        (ValueError, "different tables", lambda X: plots.tree(random_tree(2), support=sampled())),
    ],
)
def test_mistakes_are_named(error, message, draw):
    with pytest.raises(error, match=message):
        draw(table()[0])
