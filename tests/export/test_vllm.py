"""The table that vLLM and SGLang load."""

import json
from pathlib import Path

import pytest
from function_support import spend_us
from support import cli

import tuner


def layer(TOKENS, BLOCK_SIZE_M, num_warps):
    spend_us(100 + abs(BLOCK_SIZE_M - TOKENS) + num_warps)
    return TOKENS


def export(workloads):
    parameters = {"BLOCK_SIZE_M": [16, 64], "num_warps": [4]}
    tuner.optimize(layer, parameters=parameters, workloads=workloads, jobs=1, iters=1)
    return cli("export", "--format=vllm", "-o", "out")


@pytest.mark.parametrize(("dtype", "ending"), [("bfloat16", ".json"), ("fp8_w8a8", ",dtype=fp8_w8a8.json")])
def test_it_has_the_name_and_the_form_that_the_servers_look_for(dtype, ending):
    assert export({"N": 1792, "TOKENS": [100, 8], "E": 8, "HIDDEN": 4096, "DTYPE": dtype}).status == 0
    (path,) = Path("out").glob("E=8,N=1792,device_name=*")
    assert (
        path.name.endswith(ending) and path.name.count("=") == 3 + ending.count("=") and " " not in path.name
    )
    table = {int(key): value for key, value in json.loads(path.read_text()).items()}
    assert table == {8: {"BLOCK_SIZE_M": 16, "num_warps": 4}, 100: {"BLOCK_SIZE_M": 64, "num_warps": 4}}


@pytest.mark.parametrize(
    ("workloads", "message"),
    [
        ([{"TOKENS": 1, "E": 8}, {"TOKENS": 2, "E": 16}], "but TOKENS and E do"),
        ({"TOKENS": 1, "E": 8}, "there is only one workload"),
        ({"TOKENS": 1, "KIND": ["a", "b"]}, "the values of KIND are not"),
    ],
)
def test_one_whole_number_must_vary(workloads, message):
    ran = export(workloads)
    assert ran.status == 2 and message in ran.err and not Path("out").exists()
