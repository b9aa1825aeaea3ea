"""Rounds double in length, and each has four segments. A group adapts only between those."""

from bcart_jax._sampler.kernels.base import SWEEP

FIRST_ROUND = 32 * SWEEP
_SEGMENTS_PER_ROUND = 4


def round_of(step: int) -> tuple[int, int]:
    """The first step of the round that holds a step, and of the next round."""
    if step < FIRST_ROUND:
        return 0, FIRST_ROUND
    start = 1 << (step.bit_length() - 1)
    return start, 2 * start


def ends_round(step: int) -> bool:
    return step > 0 and round_of(step)[0] == step


def segment_length(step: int) -> int:
    start, end = round_of(step)
    return (end - start) // _SEGMENTS_PER_ROUND


def segment_end(step: int) -> int:
    length = segment_length(step)
    return (step // length + 1) * length


def ends_segment(step: int) -> bool:
    return step > 0 and segment_end(step - 1) == step
