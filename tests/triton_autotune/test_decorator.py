"""What `tuner.autotune` takes and refuses, and the candidates that it makes of it."""

import pytest
import triton
import triton.language as tl

import tuner
from tuner.records.measurement import Measurement
from tuner.records.values import Configuration
from tuner.records.verdict import UNCOMPARED
from tuner.records.winner import Winner
from tuner.triton_autotune.candidates import from_list, from_space
from tuner.triton_autotune.outcomes import CallOutcome, table

SPACE = {"BLOCK": [64, 128, 256], "num_warps": [1, 4], "maxnreg": [None, 64]}


@triton.jit
def kernel(x, n, BLOCK: tl.constexpr):
    tl.store(x + tl.arange(0, BLOCK), n)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"space": {"BLOCKS": [1]}}, "unknown parameter 'BLOCKS'; did you mean 'BLOCK'"),
        ({"space": {"BLOCK": []}}, "BLOCK must have 1 to"),
        ({"space": {"BLOCK": range(10**12)}}, "BLOCK must have 1 to"),
        ({"space": [{"BLOCK": 1}]}, "space= is a dict"),
        ({"configs": [{"BLOCK": 1}]}, "configs= is a list of triton.Config"),
        ({"space": SPACE, "constraints": "BLOK <= n"}, "BLOK"),
        ({"space": SPACE, "constraints": lambda c: True}, "a constraint is text"),
        ({"constraints": ["BLOCK <= n"]}, "constraints= needs space="),
        ({"space": SPACE, "trials": 0}, "trials= is a whole number"),
        ({"space": SPACE, "sampler": "gpp"}, "did you mean 'gp'"),
        ({"reference": 3}, "reference= takes a function"),
        ({"rtol": -1}, "rtol= is a number"),
        ({"key": "n"}, "a list of argument names"),
    ],
)
def test_a_mistake_is_named_where_the_kernel_is_defined(arguments, message):
    with pytest.raises(tuner.InputError, match=message):
        tuner.autotune(**{"key": ["n"], **arguments})(kernel)


def test_the_decorator_goes_above_jit():
    with pytest.raises(tuner.InputError, match=r"goes above @triton\.jit"):
        tuner.autotune(space=SPACE, key=[])(kernel.fn)


def test_a_known_key_launches_its_configuration_after_its_hook(monkeypatch):
    events = []
    listed = [triton.Config({"BLOCK": block}, pre_hook=events.append) for block in (64, 128)]
    tuned = tuner.autotune(listed, ["n"])(kernel)
    monkeypatch.setattr(kernel, "run", lambda *arguments, **keywords: events.append((arguments, keywords)))
    tuned.cache[7, "fp32"] = listed[1]  # As Triton spells the key.
    tuned[3,](x := triton.MockTensor(tl.float32), n=7)
    keywords = {"grid": (3,), "warmup": False, "n": 7, **listed[1].all_kwargs()}
    assert events == [{"x": x, **keywords}, ((x,), keywords)]
    assert tuned.best_config is listed[1]


def candidates_of(variables, prune=None, **arguments):
    tuned = tuner.autotune(space=SPACE, key=[], **arguments)(kernel)
    return from_space("kernel", tuned.extras, tuned.configs, variables, prune)


def test_a_space_follows_its_constraints_and_its_pruning():
    found = candidates_of(
        {"n": 128},
        lambda configs: [config for config in configs if config.num_warps == 4],
        constraints=["BLOCK <= n"],
    )
    configs = [found.config(found.space.configuration(row)) for row in found.space.grid()]
    assert {(c.kwargs["BLOCK"], c.num_warps, c.maxnreg) for c in configs} == {
        (block, 4, registers) for block in (64, 128) for registers in (None, 64)
    }
    assert found.first in found.space
    with pytest.raises(tuner.InputError, match="leave no configuration"):
        candidates_of({"n": 1}, constraints=["BLOCK <= n"])


def test_a_list_beside_a_space_is_measured_first():
    found = candidates_of({}, configs=[triton.Config({"BLOCK": 512}, num_warps=8)])
    assert found.config(found.first).kwargs == {"BLOCK": 512} and found.listed == [found.first]


def test_a_list_drops_repeats_and_keeps_values_that_only_look_alike():
    listed = [triton.Config({"ACT": act}) for act in (lambda x: x, lambda x: -x)]
    found = from_list("kernel", [*listed, listed[0]])
    assert [found.config(configuration) for configuration in found.listed] == listed


def test_the_table_names_winner_gain_and_refusals():
    slow, fast, wrong = (Configuration(BLOCK=block, num_warps=4) for block in (64, 128, 256))
    measurements = [Measurement(slow, "ok", 3.0), Measurement(fast, "ok", 2.0)]
    measurements.append(Measurement(wrong, "wrong_result", reason="out differs"))
    winner = Winner(fast, 2.0, default_ms=3.0, warnings=(f"{UNCOMPARED}sums",))
    _, row, refusal, doubt = table([CallOutcome("add", {"n": 5}, winner, measurements)]).splitlines()
    assert (
        " ".join(row.split()) == "add n=5 BLOCK=128 2.000 ms 1.50× 1 of 3 (1 wrong_result) sums not compared"
    )
    assert refusal == "add (n=5): refused BLOCK=256: wrong_result: out differs"
    assert doubt.startswith("add (n=5): could not compare the configurations on sums")
