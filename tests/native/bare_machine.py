"""Runs scripts.check_gpu with only the packages of a usual GPU image, and those that they need."""

import re
import runpy
import sys
from importlib import metadata

INSTALLED = (
    "bcart-jax click jax jaxtyping jinja2 joblib matplotlib narwhals numpy optax pandas psutil "
    "pyarrow scikit-learn scipy tqdm"
)


def normal(name):
    return re.match(r"[\w.-]+", name)[0].lower().replace("_", "-")


def with_their_needs(names):
    found = set(names)
    for name in found - {"bcart-jax"}:
        try:
            needs = metadata.requires(name) or []
        except metadata.PackageNotFoundError:  # It is needed on another platform.
            continue
        found |= with_their_needs({normal(need) for need in needs if "extra" not in need})
    return found


if __name__ == "__main__":
    allowed = with_their_needs(INSTALLED.split())
    for module, packages in metadata.packages_distributions().items():
        if allowed.isdisjoint(map(normal, packages)) and module not in ("scripts", "tests"):
            sys.modules.setdefault(module, None)
    assert sys.modules["platformdirs"] is None
    runpy.run_module("scripts.check_gpu", run_name="__main__")
