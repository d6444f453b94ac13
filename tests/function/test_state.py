"""What a call leaves behind, in its inputs or in itself, is compared, and never helps the next call."""

from collections import defaultdict, deque
from dataclasses import dataclass

import numpy as np
import pytest
from function_support import reasons, tune, verdicts

OK = "ok"
WRONG = "wrong_result"
X = np.random.default_rng(0).standard_normal((64, 64))


def test_an_integer_or_boolean_output_that_holds_the_result_already_vouches_for_nothing():
    def partly(keys, next_keys, is_even, V):
        np.add(keys[: 100 if V == 1 else None], 1, out=next_keys[: 100 if V == 1 else None])
        np.equal(keys[: 100 if V == 2 else None] % 2, 0, out=is_even[: 100 if V == 2 else None])

    keys = np.random.default_rng(0).integers(0, 100, 4096)
    inputs = {"keys": keys, "next_keys": keys + 1, "is_even": keys % 2 == 0}
    assert verdicts(tune(partly, inputs=inputs)) == {0: OK, 1: WRONG, 2: WRONG}


def test_a_workspace_that_the_function_keeps_vouches_for_nothing():
    workspace = np.zeros((64, 64))

    def summed(x, V):
        rows = 8 if V == 1 else 64
        workspace[:rows] = 2 * x[:rows]
        return workspace.sum(0)

    result = tune(summed, inputs={"x": X}, reference=lambda x: 2 * x.sum(0))
    assert verdicts(result) == {0: OK, 1: WRONG, 2: OK}


def test_an_input_is_guarded_beside_one_of_a_like_name_or_of_the_same_storage():
    def doubled(x, x_out, w, scratch, V):
        x_out[:] = 2 * x + w
        scratch[:] = V
        if V:
            (x if V == 1 else w)[:] = 0

    def inputs():
        w, scratch = np.split(np.ones((128, 64)), 2)
        return {"x": X.copy(), "x_out": np.zeros((64, 64)), "w": w, "scratch": scratch}

    found = reasons(tune(doubled, inputs=inputs, reference=lambda x, w: {"x_out": 2 * x + w}))
    assert found[0] == "" and "alters the input x," in found[1] and found[2].startswith("w differs")


def test_the_state_of_objects_and_generators_is_restored_and_compared():
    @dataclass
    class Cache:
        rows: np.ndarray
        length: int = 0

    def append(cache, queue, counts, noise, V):
        cache.rows = cache.rows + noise.standard_normal(64) + (V == 1)
        cache.length += 1 + (V == 2)
        cache._memo = V
        queue.append(V == 3)
        counts["calls"] += 1 + (V == 4)

    def inputs(rng):
        return {"cache": Cache(X.copy()), "queue": deque(), "counts": defaultdict(int), "noise": rng}

    found = reasons(tune(append, range(6), inputs=inputs))
    names = [reason.partition(" ")[0] for _, reason in sorted(found.items())]
    assert names == ["", "cache.rows", "cache.length", "queue[0]", "counts['calls']", ""]


def test_a_module_is_restored_with_its_optimiser_its_plain_tensors_and_its_types():
    torch = pytest.importorskip("torch")

    def inputs():
        model = torch.nn.Linear(32, 8)
        model.seen = torch.zeros(64, 32)
        optimiser = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
        return {"model": model, "optimiser": optimiser, "x": torch.randn(64, 32)}

    def step(model, optimiser, x, V):
        if V == 1:
            model.to(torch.bfloat16)
        model.seen[: 8 if V == 2 else 64] = x[: 8 if V == 2 else 64]
        optimiser.zero_grad()
        for part in x.to(model.weight.dtype).chunk(V + 1):
            model(part).square().sum().backward()
        optimiser.step()

    assert verdicts(tune(step, range(4), inputs=inputs)) == {0: OK, 1: WRONG, 2: WRONG, 3: OK}


def test_results_of_every_form_are_compared():
    def forms(x, V):
        return (
            [*x[:3], *x[:1][: V == 1]],
            set(range(5 + (V == 2))),
            np.ma.masked_array(0 * x, x > (V == 3)),
            np.array(["a", "b" if V != 4 else "c"], object),
            2**70 + (V == 5),
            x[0][:, None] if V != 6 else x[0][None, :],
            np.rec.fromarrays([x[:, :: -1 if V == 7 else 1].sum(1), np.arange(64)]),
        )

    found = verdicts(tune(forms, range(8), inputs={"x": X}))
    assert [value for value, status in sorted(found.items()) if status == OK] == [0, 7]


def test_integers_must_equal_a_reference_of_whole_floats():
    result = tune(lambda V: np.arange(10**6, 10**6 + 99) + V, reference=lambda: np.arange(1e6, 1e6 + 99))
    assert verdicts(result) == {0: OK, 1: WRONG, 2: WRONG}


def test_a_generator_is_run_through_a_bare_decorator_and_a_mapped_file_stays_as_it_is(tmp_path):
    def decorated(function):
        return lambda *given, **named: function(*given, **named)

    @decorated
    def doubled(x, V):
        x *= 2
        yield x.sum() + (V == 1)

    path = tmp_path / "x.npy"
    np.save(path, np.ones(64))
    result = tune(doubled, inputs=lambda: {"x": np.load(path, mmap_mode="r+")})
    assert verdicts(result) == {0: OK, 1: WRONG, 2: OK} and (np.load(path) == 1).all()
