"""What can be checked of the GPU's code without one."""

import functools
import re

import jax
import numpy as np
import pytest

from bcart_jax._native import load_rows
from bcart_jax._sampler.kernels.base import Target
from bcart_jax._sampler.kernels.independence import Independence
from bcart_jax._sampler.run import Settings
from bcart_jax._sampler.run.chunk import run_chunk
from bcart_jax._sampler.run.runner import Runner
from bcart_jax._sampler.tree_proposal import learn_tree_proposal
from bcart_jax._tree.arrays import take
from tests.problems import mixed, tiny

PROBLEMS = {
    "numbers": lambda: mixed(200),
    "classes": lambda: mixed(200, n_classes=3),
    "linear leaves": lambda: tiny(leaf="linear"),
}


def traced_chunk(problem, independence):
    runner = Runner(problem, Settings(restarts=1))
    group = runner.start().groups[0]
    kernels, ladder = runner.kernels(group), take(group.ladders, 0)
    if independence:
        kernels += (Independence(learn_tree_proposal(problem, ladder.trees)),)
    target = Target(problem.model, load_rows(problem, "gpu", "xla"))
    chunk = jax.jit(functools.partial(run_chunk, (32, 1)))
    return chunk.trace(target, np.array([0, 256]), kernels, ladder)


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_chunk_lowers_for_cuda_with_no_call_to_the_host(name, x64):
    chunk = traced_chunk(PROBLEMS[name](), independence=name == "numbers")
    program = chunk.lower(lowering_platforms=("cuda",)).as_text()
    assert "stablehlo.while" in program
    assert not re.search("custom_call|callback|infeed|outfeed", program)
    # Floats that are scattered to one place would not sum alike twice on a GPU.
    pattern = r'"stablehlo.scatter".*?unique_indices = (\w+).*?\^bb0\(%\w+: tensor<(\w+)>'
    scattered = re.findall(pattern, program, re.DOTALL)
    assert scattered
    assert not any(unique == "false" and kind.startswith("f") for unique, kind in scattered)
