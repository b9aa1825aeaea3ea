"""Draws the README's picture: python scripts/readme_picture.py"""

from pathlib import Path

from bcart_jax import ShortTreeClassifier, datasets, plots

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "biopsy.png"
NAMES = {
    "V1": "thickness",
    "V2": "size uniformity",
    "V3": "shape uniformity",
    "V4": "adhesion",
    "V5": "cell size",
    "V6": "bare nuclei",
    "V7": "chromatin",
    "V8": "nucleoli",
    "V9": "mitoses",
}


def main() -> None:
    X = datasets.load("biopsy").rename(columns=NAMES)
    y = X.pop("class")
    model = ShortTreeClassifier(max_leaves=5, random_state=0).fit(X, y)
    plots.tree(model).figure.savefig(PICTURE, dpi=100)


if __name__ == "__main__":
    main()
