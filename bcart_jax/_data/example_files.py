"""Where the example tables are."""

from pathlib import Path

from bcart_jax._errors import suggest

EXAMPLES = ("biopsy", "colon", "five_leaf", "kyphosis", "ozone")


def example_path(name: str) -> Path:
    if name not in EXAMPLES:
        raise ValueError(f"There is no example table {name!r}.{suggest(name, EXAMPLES)}")
    return Path(__file__).parent / "examples" / f"{name}.csv"
