"""A tree as text rules, as Graphviz DOT and as JSON."""

import json
from collections.abc import Sequence
from typing import Any

from bcart_jax._data import labels_to_json
from bcart_jax._fitted.domain import Domain
from bcart_jax._fitted.nodes import Node, counted, whole_if_possible


def as_text(nodes: Sequence[Node]) -> str:
    lines = []
    for node in nodes[1:] or nodes:
        line = "|   " * (node.depth - 1) + str(node.condition or "every row")
        lines.append(f"{line}: {node.label}  [{counted(node.rows)}]" if node.is_leaf else line)
    return "\n".join(lines)


def as_dot(nodes: Sequence[Node]) -> str:
    lines = ["digraph tree {", "  ordering=out;", "  node [shape=box];"]
    for node in nodes:
        label = _dot_label(node.label if node.column is None else node.column, counted(node.rows))
        lines.append(f"  {node.id} [label={label}{', style=rounded' * node.is_leaf}];")
        if node.condition:
            lines.append(f"  {node.parent} -> {node.id} [label={_dot_label(str(node.condition))}];")
    return "\n".join([*lines, "}"])


def _dot_label(*lines: str) -> str:
    # Graphviz reads backslash codes and HTML entities even between quotes.
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": "\\n"})
    return '"' + "\n".join(lines).translate(escapes) + '"'


def as_json(domain: Domain, nodes: Sequence[Node], probability: float | None) -> str:
    classes = None if domain.classes is None else labels_to_json(domain.classes)["values"]

    def nested(node: Node) -> dict[str, Any]:
        found: dict[str, Any] = {"id": node.id, "rows": whole_if_possible(node.rows)}
        if node.condition:
            found["condition"] = node.condition.to_json()
        if node.value is None:
            found |= {"model": node.label, "formula": node.formula and node.formula._asdict()}
        elif classes is None:
            found["prediction"] = node.prediction
        else:
            likeliest = classes[node.value.index(max(node.value))]
            found |= {"prediction": likeliest, "probabilities": node.value}
        return found | {"children": [nested(nodes[child]) for child in node.children]}

    tree = {
        "target": domain.target_name,
        "classes": classes,
        "probability": None if probability is None else float(probability),
        "root": nested(nodes[0]),
    }
    return json.dumps(tree, indent=2, allow_nan=False)
