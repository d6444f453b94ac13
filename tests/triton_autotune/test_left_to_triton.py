"""Calls that cannot run on copies. Triton tunes them, and the tensors still end as after one launch."""

import pytest
import triton
import triton.language as tl
from drop_in_kernels import RIGHT, SKIPS_TAIL, N, add, blocks, configs, statuses, tiles, torch

import tuner
from tuner.measure.shared import gpu as device
from tuner.system.errors import OutOfGpuMemory
from tuner.triton_autotune import unknown_triton


@triton.jit
def increase(x, step, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, tl.load(x + i, i < n) + tl.load(step), i < n)


@pytest.mark.parametrize("on_the_host", ["x", "step"])
def test_a_tensor_of_the_host(gpu, outcomes, on_the_host):
    tensors = {"x": torch.zeros(N), "step": torch.ones(1)}
    tensors = {name: (gpu.pinned if name == on_the_host else gpu.put)(t) for name, t in tensors.items()}
    tuner.autotune(tiles([256, 512]), ["n"])(increase)[blocks](*tensors.values(), N)
    device.synchronize()
    assert tensors["x"].eq(1).all()
    assert f"{on_the_host} is not a torch tensor on the current GPU" in outcomes[0].remark


@triton.jit
def increase_through(table, n, BLOCK: tl.constexpr, DEPTH: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    address = tl.load(table)
    if DEPTH == 2:
        address = tl.load(address.to(tl.pointer_type(tl.int64)))
    x = address.to(tl.pointer_type(tl.float32))
    tl.store(x + i, tl.load(x + i, i < n) + 1, i < n)


@pytest.mark.parametrize("depth", [1, 2])
def test_a_table_of_addresses(gpu, outcomes, depth):
    tensors = [gpu.zeros(N)]
    for _ in range(depth):
        tensors.append(gpu.put(torch.tensor([tensors[-1].data_ptr()])))
    tuner.autotune(tiles([256, 512]), ["n"])(increase_through)[blocks](tensors[-1], N, DEPTH=depth)
    assert tensors[0].eq(1).all()
    assert "table holds the address" in outcomes[0].remark


@triton.jit
def increase_at(base, distance, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = base + tl.load(distance)
    tl.store(x + i, tl.load(x + i, i < n) + 1, i < n)


def test_a_distance_to_another_tensor(gpu, outcomes):
    base, gap, x = gpu.zeros(1), gpu.zeros(1 << 24), gpu.zeros(1 << 22)[256:]
    distance = gpu.put(torch.tensor([(x.data_ptr() - base.data_ptr()) // 4]))
    tuner.autotune(tiles([256, 512]), ["n"])(increase_at)[blocks](base, distance, N)
    assert x[:N].eq(1).all() and not gap.any()
    # In a worker on a real GPU, that distance may lead into other memory of its own, and strike no fault.
    assert gpu.is_real or "tuned by Triton itself" in outcomes[0].remark


def with_room_for(nbytes, monkeypatch):
    def allocate(wanted):
        if wanted > nbytes:
            raise OutOfGpuMemory("no room")
        return usual(wanted)

    usual = device.allocate
    monkeypatch.setattr(device, "allocate", allocate)


def test_short_of_memory_only_what_is_written_is_copied(gpu, outcomes, monkeypatch):
    x, out = gpu.random(1 << 22), gpu.zeros(N)
    with_room_for(x.nbytes, monkeypatch)
    tuner.autotune(configs(SKIPS_TAIL), ["n"])(add)[blocks](x, x, out, N, 1)
    assert torch.equal(out, 2 * x[:N])
    assert statuses(outcomes[0]) == {(RIGHT, "ok"), (SKIPS_TAIL, "wrong_result")}


def test_without_room_even_for_that(gpu, outcomes, monkeypatch):
    with_room_for(0, monkeypatch)
    x = gpu.zeros(N)
    kernel = tuner.autotune(tiles([256, 512]), ["n"])(increase)
    kernel[blocks](x, gpu.put(torch.ones(1)), N)
    assert x.eq(1).all() and len(kernel.configs_timings) == 2
    assert "tuned by Triton itself, unchecked: copies of what it writes" in outcomes[0].remark


def test_an_unknown_release_of_triton(gpu, outcomes, monkeypatch, caplog):
    monkeypatch.setattr(unknown_triton, "installed_version", lambda: "9.1.0")
    monkeypatch.setattr(unknown_triton, "stands_aside", unknown_triton.stands_aside.__wrapped__)
    listed = tiles([128, 256, 1024])
    kernel = tuner.autotune(listed, [], space={"BLOCK": [64]}, constraints=["BLOCK <= n"])(increase)
    for n in (N, 200):
        x = gpu.zeros(n)
        kernel[blocks](x, gpu.put(torch.ones(1)), n)
        assert x.eq(1).all() and kernel.best_config.kwargs["BLOCK"] <= n
    assert type(kernel) is triton.runtime.Autotuner and not outcomes
    assert "this is 9.1.0, so Triton tunes by itself" in caplog.text


@triton.jit
def increase_both(first, table, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = first
    if tl.program_id(1) == 1:
        x = tl.load(table).to(tl.pointer_type(tl.float32))
    tl.store(x + i, tl.load(x + i, i < n) + 1, i < n)


def test_a_pointer_that_is_an_argument_or_an_address(gpu, outcomes):
    first, second = gpu.zeros(N), gpu.zeros(N)
    kernel = tuner.autotune(tiles([256, 512]), ["n"])(increase_both)
    kernel[lambda meta: (*blocks(meta), 2)](first, gpu.put(torch.tensor([second.data_ptr()])), N)
    assert first.eq(1).all() and second.eq(1).all()


def test_a_hook_counts_once_too(gpu, outcomes):
    x = gpu.zeros(N) + 1
    kernel = tuner.autotune(tiles([256, 512], pre_hook=lambda given: given["x"].mul_(0.5)), ["n"])(increase)
    kernel[blocks](x, gpu.pinned(torch.ones(1)), N)
    assert x.eq(1.5).all()
