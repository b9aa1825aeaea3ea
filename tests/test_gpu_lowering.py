"""What can be checked of the GPU's code without one."""

import re

import pytest
from problems import mixed, tiny

from scripts.check_gpu import traced_chunk

PROBLEMS = {
    "numbers": lambda: mixed(200),
    "classes": lambda: mixed(200, n_classes=3),
    "linear leaves": lambda: tiny(leaf="linear"),
}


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
