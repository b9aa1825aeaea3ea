"""Draws the README's picture: python scripts/readme_picture.py"""

from pathlib import Path

from matplotlib.figure import Figure

from bcart_jax import BayesianCARTRegressor, datasets, plots

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "ozone.png"


def main() -> None:
    X = datasets.load("ozone").drop(columns="partial")
    y = X.pop("ozone").rename("cube root of ozone")
    model = BayesianCARTRegressor(random_state=0).fit(X, y)
    figure = Figure((11, 3.8), layout="constrained")
    tree, sizes, plane = figure.subplots(1, 3, width_ratios=(1.6, 0.8, 1.2))
    plots.tree(model, ax=tree).set_title("The most probable tree")
    plots.leaf_count(model, ax=sizes).set_title("How many leaves")
    plots.partition(model, X, ax=plane).set_title("", loc="left")
    plane.set_title("The average of all trees")
    PICTURE.parent.mkdir(exist_ok=True)
    figure.savefig(PICTURE, dpi=100)


if __name__ == "__main__":
    main()
