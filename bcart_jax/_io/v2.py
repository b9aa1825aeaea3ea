"""Format 2 as the plain data of the current format. Files of format 1 pass through it too.

A key that was only added needs no step here: its `Key` gives a `default`.
"""

from collections.abc import Callable
from typing import Any

Keys = dict[str, Any]

# By a record's name: from its keys in format 2, with the records in them untouched, to today's.
STEPS: dict[str, Callable[[Keys], Keys]] = {}
