"""Families of classes whose members are passed to compiled code, such as the leaf models."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import jax


def static(default: Any = dataclasses.MISSING) -> Any:
    """A field that decides which code is compiled. Other fields are numbers passed to that code."""
    return dataclasses.field(default=default, metadata={"static": True})


def register_with_class(cls: type) -> None:
    """As `jax.tree_util.register_dataclass`, but the class is one of the static fields.

    JAX takes two dataclasses with like fields for the same structure. Only their hashes differ, so
    `jit` would now and then run one's program on the other: Poisson's score on gamma leaves, say.
    """
    fields = dataclasses.fields(cls)
    fixed = [field.name for field in fields if field.metadata.get("static")]
    traced = [field.name for field in fields if field.name not in fixed]

    def flatten(member: Any) -> tuple[list[Any], tuple[Any, ...]]:
        own = vars(member)
        return [own[name] for name in traced], (cls, *(own[name] for name in fixed))

    def unflatten(known: tuple[Any, ...], numbers: Iterable[Any]) -> Any:
        return cls(**dict(zip([*fixed, *traced], [*known[1:], *numbers], strict=True)))

    jax.tree_util.register_pytree_node(cls, flatten, unflatten)
