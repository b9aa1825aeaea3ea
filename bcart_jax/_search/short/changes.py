"""Random changes to a draft that need no look at the rows."""

import math
from random import Random

from bcart_jax._search.short.drafts import Draft, join, pack_rule, unpack_rule
from bcart_jax._search.short.space import Space


def any_rule(space: Space, column: int, rng: Random) -> bytes:
    if space.categorical[column]:
        return pack_rule(column, 0, 0, rng.randbytes(4 * space.words))
    has_missing = bool(space.has_missing[column])
    cut = rng.randrange(space.ranks.n_codes[column] - 1 + has_missing)
    return pack_rule(column, cut, has_missing and rng.getrandbits(1), bytes(4 * space.words))


def nearby_rule(space: Space, rule: bytes, rng: Random) -> bytes:
    """With one level moved, or the cut moved by up to a quarter of the column."""
    column, cut, missing_left, subset = unpack_rule(rule)
    n_codes = int(space.ranks.n_codes[column])
    if space.categorical[column]:
        level = rng.randrange(n_codes + bool(space.has_missing[column]))
        flipped = int.from_bytes(subset, "little") ^ 1 << level
        return pack_rule(column, 0, 0, flipped.to_bytes(len(subset), "little"))
    step = math.ceil(n_codes * 2 ** rng.uniform(-8, -2)) * rng.choice((-1, 1))
    return pack_rule(column, max(0, min(cut + step, n_codes - 2)), missing_left, subset)


def rotated(tree: Draft, rng: Random) -> Draft:
    """A child takes the root's place, and the root drops into one of that child's sides."""
    side = rng.choice([side for side in (0, 1) if tree.sides[side].rule])
    child, inner = tree.sides[side], rng.getrandbits(1)
    sunk, lifted = list(tree.sides), list(child.sides)
    sunk[side] = child.sides[inner]
    lifted[inner] = join(tree.rule, *sunk)
    return join(child.rule, *lifted)
