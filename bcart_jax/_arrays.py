"""The type of a field that holds a NumPy array on the host, and a JAX array inside `jit`.

Write it with a dtype and a shape, as in `UInt32[AnyArray, "*batch padding"]`.
"""

from typing import TYPE_CHECKING, Any, TypeAlias

import jax
import numpy as np

if TYPE_CHECKING:
    # mypy cannot know which of the two a field holds, and a union would need a cast at each use.
    AnyArray: TypeAlias = Any
else:
    AnyArray = np.ndarray | jax.Array
