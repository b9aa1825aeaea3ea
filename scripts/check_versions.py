"""One wheel of the last commit must fit on its C++ kernel under each jax, on one device and on two.

    python -m scripts.check_versions

It needs Python 3.12 or later, git, a C++ compiler and a package index, and takes a few minutes.
"""

import json
import sys
import tempfile
from pathlib import Path

from scripts.check_packaging import FIT, VERSIONS, build, new_environment, run

JAX_VERSIONS = "0.10.0", "0.10.2", "0.11.2", "0.12.*"


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        _, wheel = build(Path(scratch, "build"))
        folder = Path(scratch, "use")
        commands = new_environment(sys.executable, folder)
        for version in JAX_VERSIONS:
            wanted = wheel, f"jax=={version}", f"jaxlib=={version}"
            run(commands / "pip", "install", "--no-compile", *wanted, folder=folder)
            versions = run(commands / "python", "-c", VERSIONS, folder=folder).strip()
            for devices in "12":
                fit = commands / "bcart", *FIT.split()
                back_end = json.loads(run(*fit, folder=folder, JAX_NUM_CPU_DEVICES=devices))[
                    "back_end"
                ]
                print(f"{versions}, devices {devices}: ran on {back_end}", flush=True)
                if not back_end.startswith("C++"):
                    sys.exit("That is the wrong back end.")


if __name__ == "__main__":
    main()
