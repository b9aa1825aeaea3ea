"""Write the table of keys in docs/file-format.md from the records that read and write files.

python scripts/describe_format.py
"""

import json
from collections.abc import Iterator
from pathlib import Path

from bcart_jax._io.estimators import Parameters
from bcart_jax._io.files import KINDS
from bcart_jax._io.records import REQUIRED, Choice, Key, Record, Type
from bcart_jax._io.trees import trees

PAGE = Path(__file__).parents[1] / "docs" / "file-format.md"
HEADING = "## Records\n"


def meaning(key: Key) -> str:
    if key.default is REQUIRED:
        return key.meaning
    return f"{key.meaning}; if absent, `{json.dumps(key.default)}`".removeprefix("; ")


def tables(type_: Type, done: set[str]) -> Iterator[str]:
    """One for each record or choice, where it is first used."""
    parts = type_.parts
    if isinstance(type_, Record | Choice) and not isinstance(type_, Parameters):
        if (name := type_.name.partition("[")[0]) in done:
            return
        done.add(name)
        if isinstance(type_, Choice):
            parts = list(type_.options.values())
            rows = [f"| `{kind}` | {record} |" for kind, record in type_.options.items()]
            yield "\n".join([f"### {name}\n\n| `kind` | Its other keys |\n|---|---|", *rows])
        else:
            keys = trees("...").keys if name == "trees" else type_.keys
            rows = [f"| `{key.name}` | {key.type} | {meaning(key)} |" for key in keys]
            yield "\n".join([f"### {name}\n\n| Key | Type | Meaning |\n|---|---|---|", *rows])
    for part in parts:
        yield from tables(part, done)


def page() -> str:
    done: set[str] = set()
    introduction = PAGE.read_text().partition(HEADING)[0]
    found = [table for kind in KINDS.values() for table in tables(kind, done)]
    return introduction + HEADING + "\n" + "\n\n".join(found) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
