"""Configurations that leave different memory behind, and are all right."""

import pytest
import triton
import triton.language as tl
from drop_in_kernels import assert_all_were_tuned_and_none_refused, blocks, tiles, torch

import tuner


@pytest.fixture(autouse=True)
def none_is_refused(outcomes):
    yield
    assert_all_were_tuned_and_none_refused(outcomes)


@triton.jit
def normalise(x, out, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    """Where a row does not fit a tile, its exponentials wait in `x`."""
    x += tl.program_id(0) * WIDTH
    out += tl.program_id(0) * WIDTH
    i = tl.arange(0, BLOCK)
    if BLOCK == WIDTH:
        powers = tl.exp(tl.load(x + i))
        tl.store(out + i, powers / tl.sum(powers))
    else:
        total = tl.zeros([BLOCK], tl.float32)
        for start in range(0, WIDTH, BLOCK):
            powers = tl.exp(tl.load(x + start + i))
            tl.store(x + start + i, powers)
            total += powers
        tl.debug_barrier()
        for start in range(0, WIDTH, BLOCK):
            tl.store(out + start + i, tl.load(x + start + i) / tl.sum(total))


def test_an_argument_may_be_scratch(gpu):
    x, out = gpu.random(4, 256), gpu.zeros(4, 256)
    tuner.autotune(tiles([256], [1, 2]) + tiles([64, 128]), [])(normalise)[4,](x.clone(), out, 256)
    torch.testing.assert_close(out, x.softmax(1))


@triton.jit
def partial_results(x, partial, n, BLOCK: tl.constexpr, KIND: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i, i < n, 0)
    if KIND == "sum":
        own = tl.sum(values)
    elif KIND == "largest":
        own = tl.max(values)
    else:
        own = tl.sqrt(tl.sum(values * values))
    tl.store(partial + tl.program_id(0), own)


@pytest.mark.parametrize("kind", ["sum", "largest", "norm"])
def test_each_tile_may_leave_a_result_of_its_own(gpu, outcomes, caplog, kind):
    listed = tiles([128, 512]) + tiles([256], [2, 4, 8])
    tuner.autotune(listed, ["n"])(partial_results)[blocks](gpu.random(1152), gpu.random(9), 1152, KIND=kind)
    assert outcomes[0].uncompared == ["partial"]
    assert "could not compare" in caplog.text and "passed over" not in caplog.text


def test_a_hook_may_resize_a_tensor(gpu):
    def resize(given):
        given["partial"].resize_(triton.cdiv(given["n"], given["BLOCK"]))

    for n, start in (2048, 2), (2000, 0):
        x, partial = gpu.random(n), gpu.zeros(start).clone()
        kernel = tuner.autotune(tiles([1024, 256, 512], pre_hook=resize), ["n"])(partial_results)
        kernel[blocks](x, partial, n, KIND="sum")
        torch.testing.assert_close(partial.sum(), x.sum(), rtol=1e-4, atol=1e-4)


@triton.jit
def negate_from(starts, x, out, n, BLOCK: tl.constexpr):
    i = tl.load(starts + tl.program_id(0)) + tl.arange(0, BLOCK)
    tl.store(out + i, -tl.load(x + i, i < n), i < n)


@pytest.mark.parametrize("filler", ["grid", "hook"])
def test_the_grid_or_a_hook_may_fill_a_tensor_that_it_holds_itself(gpu, filler):
    def fill(meta):
        wanted = torch.arange(0, 1024, meta["BLOCK"])
        starts[: len(wanted)] = wanted
        return (len(wanted),)

    x, out, starts = gpu.random(1024), gpu.zeros(1024), gpu.zeros(8, dtype=torch.int32)
    kernel = tuner.autotune(tiles([128, 256, 512], pre_hook=fill if filler == "hook" else None), ["n"])
    kernel(negate_from)[fill if filler == "grid" else blocks](starts, x, out, 1024)
    assert torch.equal(out, -x)


@triton.jit
def compact(x, kept, count, n, BLOCK: tl.constexpr):
    """Blocks start at the far end, so that even blocks which run in turn give another order."""
    i = (tl.num_programs(0) - 1 - tl.program_id(0)) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i, i < n, 0)
    slots = tl.atomic_add(count + 0 * i, 1, values > 0)
    tl.store(kept + slots, values, values > 0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int32])
def test_atomics_may_hand_out_any_order(gpu, dtype):
    x = (100 * gpu.random(1024)).to(dtype)
    kept, count = gpu.zeros(1024, dtype=dtype), gpu.zeros(1, dtype=torch.int32)
    tuner.autotune(tiles([64, 256], [1, 4]) + tiles([128]), ["n"])(compact)[blocks](x, kept, count, 1024)
    assert torch.equal(kept[: int(count)].sort().values, x[x > 0].sort().values)


@triton.jit
def quantise(x, out, n, BLOCK: tl.constexpr):
    """The scale's last bits follow the tile, as those of a long sum do."""
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    scaled = tl.load(x + i) * (20 + (BLOCK == 1024) * 4e-6)
    if out.dtype.element_ty == tl.int8:
        scaled = tl.floor(scaled)
    tl.store(out + i, scaled.to(out.dtype.element_ty))


@pytest.mark.parametrize(("dtype", "edge"), [(torch.int8, 2.9999998), (torch.float8_e4m3fn, 16.999999)])
def test_a_value_on_an_edge_may_round_the_other_way(gpu, dtype, edge):
    x, out = gpu.random(2048), gpu.zeros(2048, dtype=dtype)
    x[:5] = edge / 20
    tuner.autotune(tiles([256, 512, 1024, 2048]), ["n"])(quantise)[blocks](x, out, 2048)


@triton.jit
def cancelling_sums(x, sums, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    total = tl.zeros([BLOCK], tl.float32)
    for start in range(0, WIDTH, BLOCK):
        total += tl.load(x + tl.program_id(0) * WIDTH + start + tl.arange(0, BLOCK))
    tl.store(sums + tl.program_id(0), tl.sum(total))


def test_sums_that_cancel_may_differ_by_the_rounding_of_their_terms(gpu, caplog):
    x = gpu.random(8, 1024)
    x -= x.mean(1, keepdim=True)
    tuner.autotune(tiles([128, 256, 1024], [2, 4]), [])(cancelling_sums)[8,](x, gpu.zeros(8), 1024)
    assert "tuner: " not in caplog.text


@triton.jit
def unmasked(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, 1 + tl.load(x + i, i < n, 0))


def test_tiles_may_end_anywhere_in_an_outputs_padding(gpu):
    tuner.autotune(tiles([64, 128, 256]), ["n"])(unmasked)[blocks](gpu.random(300), gpu.random(512), 300)


@triton.jit
def count_and_sum(x, counts, sums, BLOCK: tl.constexpr):
    """The sum's last bits follow the warps."""
    total = tl.sum(tl.load(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)))
    if tl.extra.cuda.num_warps() > 2:
        total *= 1.000001
    tl.store(counts + 2 * tl.program_id(0), BLOCK)
    tl.store(sums.to(tl.pointer_type(tl.float32)) + 2 * tl.program_id(0), total)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int32])
def test_floats_may_lie_among_integers(gpu, dtype):
    records = gpu.zeros(8, 2, dtype=torch.int32)
    kernel = tuner.autotune(tiles([256], [2, 4]), [])(count_and_sum)
    kernel[8,](gpu.random(8, 256), records[:, 0], records.view(dtype)[:, 1])


@triton.jit
def place_of_largest(x, places, BLOCK: tl.constexpr):
    """The widest tile takes the last of equal values, and the others the first."""
    i = tl.arange(0, BLOCK)
    values = tl.load(x + tl.program_id(0) * 64 + i, i < 64, -100)
    is_largest = values == tl.max(values)
    place = tl.max(tl.where(is_largest, i, 0)) if BLOCK == 512 else tl.min(tl.where(is_largest, i, 64))
    tl.store(places + tl.program_id(0), place)


def test_ties_may_be_broken_either_way(gpu):
    x = gpu.random(8, 64)
    x[:3, [5, 33]] = 9
    tuner.autotune(tiles([64, 128, 256, 512]), [])(place_of_largest)[8,](x, gpu.zeros(8, dtype=torch.int32))
