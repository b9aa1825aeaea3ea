"""Splits that the user wrote, as rules on a table's columns."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bcart_jax._data import MISSING, Column, TrainingData
from bcart_jax._data.cuts import Edge
from bcart_jax._data.learning import given_edges
from bcart_jax._data.schema import column_position
from bcart_jax._data.spellings import find_levels
from bcart_jax._data.tables import Table
from bcart_jax._data.text import TRUTHS
from bcart_jax._data.vectors import as_level
from bcart_jax._errors import suggest
from bcart_jax._tree.arrays import MAX_DEPTH, MAX_LEAVES
from bcart_jax._tree.rules import WORD_BITS, Rule, goes_left, make_rule, subset_words

_FORMS = (
    'Write it as "age <= 30", "age > 30", "region in {north, east}", "region = north" or '
    '"age is missing", with " or missing" at the end if missing values count as meeting it.'
)
_TEST = re.compile(r"\s*(<=|>(?!=)|==?|in\b|is missing$|is not missing$)\s*(.*?)( or missing)?")
_LABEL = re.compile(r'\s*("(?:[^"\\]|\\.)*"|[^,]+)')
_FLAGS = TRUTHS | {"no": False, "yes": True}


class _Split(NamedTuple):
    column: int
    edge: Edge | None  # None if all values go left, or the column is categorical
    levels: frozenset[int]  # that go left
    missing_left: bool
    turned: bool  # whether the user's first branch is the right one


def read_splits(
    given: Any, data: TrainingData, keeps_cuts: bool = False
) -> tuple[TrainingData, dict[int, Rule]]:
    """The data with the user's cuts among its own, and the rules by position.

    `given` is one split, or a mapping from the ids of nodes, whose root is 0. A list, or a mapping
    without 0, is by position: rows that meet the split at `i` go to `2i`, and others to `2i + 1`.
    """
    splits = {at: _read_split(split, data) for at, split in _by_position(given).items()}
    for position in {split.column for split in splits.values()}:
        own = {s.edge for s in splits.values() if s.column == position and s.edge is not None}
        data = with_edges(data, position, own, keeps_cuts)
    columns, places, rules = data.schema.columns, {1: 1}, {}
    words = subset_words(max(column.n_bins * column.categorical for column in columns))
    for at, (position, edge, levels, missing_left, turned) in sorted(splits.items()):
        column, flags = columns[position], np.zeros(words * WORD_BITS, bool)
        cut = len(column.edges) if edge is None else column.edges.index(edge)
        if column.categorical:
            flags[list(levels)], flags[column.n_bins] = True, missing_left
        subset = np.packbits(flags, bitorder="little").view(np.uint32)
        rules[places[at]] = make_rule(np.int64(position), cut, missing_left, subset)
        places[2 * at + turned], places[2 * at + 1 - turned] = 2 * places[at], 2 * places[at] + 1
    return data, rules


def rows_by_node(rules: Mapping[int, Rule], codes: np.ndarray) -> dict[int, np.ndarray]:
    rows = {1: np.arange(codes.shape[1])}
    for position, rule in sorted(rules.items()):
        left = goes_left(rule, codes[rule.column, rows[position]])
        rows[2 * position], rows[2 * position + 1] = rows[position][left], rows[position][~left]
    return rows


def _by_position(given: Any) -> dict[int, Any]:
    if isinstance(given, str):
        given = [given]
    if isinstance(given, Sequence):
        given = {at: split for at, split in enumerate(given, 1) if split is not None}
    if not isinstance(given, Mapping) or not all(str(key).isdecimal() for key in given):
        raise ValueError(
            'Give the splits by node, as in {0: "age <= 30", 2: "region = north"}. Nodes count '
            "from 0, depth first, and the rows that meet a split come first."
        )
    splits = {int(key): split for key, split in given.items()}
    splits = _from_ids(splits) if 0 in splits else splits
    for at in splits:
        if at != 1 and at // 2 not in splits:
            raise ValueError(f"The split at position {at} has none above it. Give the root.")
    if len(splits) >= MAX_LEAVES or max(splits, default=0) >> MAX_DEPTH:
        raise ValueError(f"A tree may have {MAX_LEAVES:,} leaves and depth {MAX_DEPTH}. Prune it.")
    return splits


def _from_ids(by_id: Mapping[int, Any]) -> dict[int, Any]:
    splits, waiting, node = {}, [1], 0
    while waiting:
        position = waiting.pop()
        if node in by_id:
            splits[position] = by_id[node]
            waiting += [2 * position + 1, 2 * position]
        node += 1
    if max(by_id) >= node:
        raise ValueError(
            f"The splits above node {max(by_id)} make only the nodes 0 to {node - 1}. Count them "
            "depth first, leaves included."
        )
    return splits


def _read_split(given: Any, data: TrainingData) -> _Split:
    columns = data.schema.own_columns
    names = [column.name for column in columns]
    read = _from_text if isinstance(given, str) else _from_list
    key, value, missing_meets, turned = read(given, names)
    position = column_position(key, names)
    if position is None:
        raise ValueError(f"The split {given!r} names no predictor.{suggest(str(key), names)}")
    column, edge, levels = columns[position], None, set[int]()
    if column.kind == "unused":
        raise ValueError(f"The split {given!r} is on a column that is left out. Choose another.")
    if value is None:
        levels = set(range(column.n_bins)) if column.categorical else levels
    elif column.zero_or_one and isinstance(value, list) and len(value) == 1 and _is_flag(*value):
        edge, turned = column.edges[0], _FLAGS[str(value[0]).lower()]
    elif column.categorical or isinstance(value, list):
        levels = {_level(column, one) for one in (value if isinstance(value, list) else [value])}
        if 0 not in levels:  # The first level always goes left.
            levels, turned = set(range(len(column.levels))) - levels, not turned
        if not column.categorical:
            if max(levels, default=-1) + 1 != len(levels) or not levels:
                raise ValueError(f"The split {given!r} is on an ordered column. Use <= or >.")
            edge = max(levels)
    else:
        edge = _level(column, value) if column.levels else given_edges(column, [value])[0]
    missing_left = column.has_missing and missing_meets != turned
    return _Split(position, edge, frozenset(levels), missing_left, turned)


def _from_list(given: Any, names: Sequence[str]) -> tuple[Any, Any, bool, bool]:
    """As in a tree's summary: the column, its cut or levels, and perhaps a side for missing."""
    match given:
        case [key, value, *side] if side in ([], ["missing left"], ["missing right"]):
            value = list(value) if isinstance(value, set | tuple | np.ndarray) else value
            return key, value, side == ["missing left"], False
    raise ValueError(f"{given!r} is no split. {_FORMS}")


def _from_text(text: str, names: Sequence[str]) -> tuple[Any, Any, bool, bool]:
    """The column, its cut or levels, whether missing values meet it, and whether it is turned."""
    text = text.strip()
    spelt = {json.dumps(name, ensure_ascii=not name.isprintable()): name for name in names}
    spelt |= {name: name for name in names}
    named = sorted((name for name in spelt if text.startswith(name)), key=len, reverse=True)
    for name in [*named, re.split(r"\s*[<>=]| in\b| is ", text)[0]]:
        if not (match := _TEST.fullmatch(text, len(name))):
            continue
        name, (test, value, or_missing) = spelt.get(name, name), match.groups()
        if "missing" in test:
            return name, None, test == "is missing", test == "is missing"
        if test == "in":
            listed = _LABEL.findall(value.removeprefix("{").removesuffix("}"))
            return name, [_unquoted(label) for label in listed], bool(or_missing), False
        value = _unquoted(value)
        return name, value if test in ("<=", ">") else [value], bool(or_missing), test == ">"
    raise ValueError(f"{text!r} is no split. {_FORMS}")


def _is_flag(value: Any) -> bool:
    return str(value).lower() in _FLAGS


def _unquoted(label: str) -> str:
    return json.loads(label) if re.fullmatch(r'".*"', label) else label.strip()


def _level(column: Column, label: Any) -> int:
    if not column.levels:
        raise ValueError(f"Column {column.name!r} has no levels. Split it with <= or >.")
    if (index := find_levels(column.levels, [as_level(label)])[0]) < 0:
        nearest = suggest(label, column.levels)
        raise ValueError(f"Column {column.name!r} has no level {label!r}.{nearest}")
    return index


def with_edges(
    data: TrainingData, position: int, added: set[Edge], keeps_cuts: bool
) -> TrainingData:
    """A cut may take the place of any that divides the rows alike, which leaves the prior be."""
    columns, codes = list(data.schema.columns), data.codes.copy()
    if added <= set(columns[position].edges):
        return data
    column = replace(columns[position], edges=tuple(sorted({*columns[position].edges, *added})))
    vector = Table(data.X).vector(position, column.name)
    bins = column.encode(vector)
    counts = np.bincount(bins[bins != MISSING], minlength=column.n_bins)
    below = dict(zip(column.edges, np.cumsum(counts).tolist(), strict=False))
    taken = set() if keeps_cuts else {below[edge] for edge in added}
    kept = tuple(edge for edge in column.edges if edge in added or below[edge] not in taken)
    columns[position] = replace(column, edges=kept)
    codes[position] = columns[position].encode(vector)
    return replace(data, schema=replace(data.schema, columns=tuple(columns)), codes=codes)
