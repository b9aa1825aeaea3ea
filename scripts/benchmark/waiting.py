"""How long a default fit takes on two cores."""

from scripts.benchmark.cases import Rows
from scripts.benchmark.processes import own_fits

NAMES = ["kyphosis", "ozone"]


def measure(name: str, short: bool) -> Rows:
    first, second = (own_fits(name, 2, *[{}] * fits) for fits in (1, 2))
    yield {
        "Table": name,
        "New process, s": first["wall_seconds"],
        "Of which compiling the sampler": first["compile_seconds"],
        "Once compiled, s": second["seconds"],
        "Peak GB": first["gigabytes"],
    }
