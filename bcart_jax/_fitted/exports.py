"""A tree as text rules, as Graphviz DOT and as JSON."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from bcart_jax._data import labels_to_json
from bcart_jax._fitted.domain import Domain
from bcart_jax._fitted.nodes import Node, whole_if_possible


def as_text(nodes: Sequence[Node]) -> str:
    return "\n".join(text_lines(nodes).values())


def text_lines(nodes: Sequence[Node]) -> dict[int, str]:
    """By node. Only a tree with an event has more to say of its splits, and a line for its root."""
    lines, has_event = {}, nodes[0].rate is not None
    for node in nodes if has_event else nodes[1:] or nodes:
        line = f"{node.id:>{len(str(nodes[-1].id))}}) " + "|   " * (node.depth - 1)
        line += str(node.condition or "every row")
        line += f": {node.label}" * node.is_leaf
        lines[node.id] = f"{line}  [{node.tally}]" if node.is_leaf or has_event else line
    return lines


def as_dot(nodes: Sequence[Node]) -> str:
    lines = ["digraph tree {", "  ordering=out;", "  node [shape=box];"]
    for node in nodes:
        label = _dot_label(node.label if node.column is None else node.column, node.tally)
        lines.append(f"  {node.id} [label={label}{', style=rounded' * node.is_leaf}];")
        if node.condition:
            lines.append(f"  {node.parent} -> {node.id} [label={_dot_label(str(node.condition))}];")
    return "\n".join([*lines, "}"])


def _dot_label(*lines: str) -> str:
    # Graphviz reads backslash codes and HTML entities even between quotes.
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": "\\n"})
    return '"' + "\n".join(lines).translate(escapes) + '"'


def as_json(
    domain: Domain, nodes: Sequence[Node], probability: float | None, event: int | None
) -> str:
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
            chosen = classes[domain.decision.choose(np.array(node.value))]
            found |= {"prediction": chosen, "probabilities": node.value}
        if node.events is not None:
            found |= {"events": whole_if_possible(node.events), "rate": node.rate}
        return found | {"children": [nested(nodes[child]) for child in node.children]}

    tree = {
        "target": domain.target_name,
        "classes": classes,
        "event": None if classes is None or event is None else classes[event],
        "costs": None if domain.decision.costs is None else domain.decision.costs.tolist(),
        "probability": None if probability is None else float(probability),
        "root": nested(nodes[0]),
    }
    return json.dumps(tree, indent=2, allow_nan=False)
