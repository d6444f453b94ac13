"""A fused mixture-of-experts layer in vLLM's manner. Two GEMMs share one configuration, whose tile of rows
also decides how far each expert's tokens are padded."""

import torch
import triton
import triton.language as tl

CHUNK = tl.constexpr(1024)


@triton.jit
def sort_by_expert(choices, rows, tile_experts, tile_count, slots, tile_rows, EXPERTS: tl.constexpr):
    """Each program lists the slots that chose one expert, from the start of a tile on."""
    expert = tl.program_id(0)
    experts = tl.arange(0, EXPERTS)
    counts = tl.zeros([EXPERTS], tl.int32)
    for first in range(0, slots, CHUNK):
        slot = first + tl.arange(0, CHUNK)
        counts += tl.histogram(tl.load(choices + slot, slot < slots, 0), EXPERTS, mask=slot < slots)
    tiles = tl.cdiv(counts, tile_rows)
    start = tl.sum(tl.where(experts < expert, tiles, 0))
    end = tl.sum(tl.where(experts <= expert, tiles, 0))
    if expert == 0:
        tl.store(tile_count, tl.sum(tiles))
    for tile in range(start, end):
        tl.store(tile_experts + tile, expert)

    row = start * tile_rows
    for first in range(0, slots, CHUNK):
        slot = first + tl.arange(0, CHUNK)
        is_own = tl.load(choices + slot, slot < slots, -1) == expert
        tl.store(rows + row + tl.cumsum(is_own.to(tl.int32)) - 1, slot, is_own)
        row += tl.sum(is_own.to(tl.int32))
    padding = row + tl.arange(0, CHUNK)
    tl.store(rows + padding, slots, padding < end * tile_rows)


@triton.jit
def grouped_gemm(
    a, weights, out, scales, rows, tile_experts, tile_count, slots, most_tiles, N, K,
    SLOTS_A_ROW: tl.constexpr, SCALES: tl.constexpr, BLOCK_SIZE_M: tl.constexpr, BLOCK_SIZE_N: tl.constexpr,
    BLOCK_SIZE_K: tl.constexpr, GROUP_SIZE_M: tl.constexpr,
):  # fmt: skip
    """out[slot] = a[slot // SLOTS_A_ROW] @ weights[the slot's expert].T"""
    group_size = GROUP_SIZE_M * tl.cdiv(N, BLOCK_SIZE_N)
    first_tile = tl.program_id(0) // group_size * GROUP_SIZE_M
    height = tl.minimum(most_tiles - first_tile, GROUP_SIZE_M)
    in_group = tl.program_id(0) % group_size
    tile = first_tile + in_group % height
    if tile >= tl.load(tile_count):
        return
    slot = tl.load(rows + tile * BLOCK_SIZE_M + tl.arange(0, BLOCK_SIZE_M)).to(tl.int64)
    is_token = (slot < slots)[:, None]
    column = in_group // height * BLOCK_SIZE_N + tl.arange(0, BLOCK_SIZE_N)
    depth = tl.arange(0, BLOCK_SIZE_K)
    expert = tl.load(tile_experts + tile).to(tl.int64)
    left = a + slot[:, None] // SLOTS_A_ROW * K + depth[None, :]
    right = weights + (expert * N + column[None, :] % N) * K + depth[:, None]
    total = tl.zeros([BLOCK_SIZE_M, BLOCK_SIZE_N], tl.float32)
    for done in range(0, K, BLOCK_SIZE_K):
        x = tl.load(left + done, is_token & (depth[None, :] < K - done), 0)
        w = tl.load(right + done, depth[:, None] < K - done, 0)
        total = tl.dot(x, w, total)
    if SCALES:
        total *= tl.load(scales + slot[:, None], is_token, 0)
    tl.store(out + slot[:, None] * N + column[None, :], total, is_token & (column[None, :] < N))


@triton.jit
def gate(both, out, N):
    row = tl.program_id(0).to(tl.int64)
    column = tl.program_id(1) * CHUNK + tl.arange(0, CHUNK)
    gates = tl.load(both + row * 2 * N + column, column < N).to(tl.float32)
    values = tl.load(both + row * 2 * N + N + column, column < N).to(tl.float32)
    tl.store(out + row * N + column, gates * tl.sigmoid(gates) * values, column < N)


def experts(x, up, down, scales, choices, **config):
    """Each token of `x` goes through the experts that it has chosen, and gets their weighted sum."""
    count, hidden, inner = down.shape
    slots = choices.numel()
    tile_rows = config["BLOCK_SIZE_M"]
    most_tiles = min(triton.cdiv(slots + count * (tile_rows - 1), tile_rows), slots)
    rows = choices.new_empty(most_tiles * tile_rows)
    tile_experts = choices.new_empty(most_tiles)
    tile_count = choices.new_empty(1)
    plan = rows, tile_experts, tile_count, slots
    sort_by_expert[count,](choices, *plan, tile_rows, triton.next_power_of_2(count))

    def multiply(a, weights, slots_a_row, is_scaled):
        _, width, depth = weights.shape
        out = x.new_empty(slots, width)
        grid = (most_tiles * triton.cdiv(width, config["BLOCK_SIZE_N"]),)
        grouped_gemm[grid](
            a, weights, out, scales, *plan, most_tiles, width, depth, slots_a_row, is_scaled, **config
        )
        return out

    gated = x.new_empty(slots, inner)
    gate[slots, triton.cdiv(inner, CHUNK.value)](multiply(x, up, choices.shape[1], False), gated, inner)
    return multiply(gated, down, 1, True).view(len(x), -1, hidden).sum(1)


def inputs(TOKENS, E, N, HIDDEN, TOP_K):
    def random(*shape):
        return torch.empty(shape, dtype=torch.bfloat16, device="cuda").normal_(0, shape[-1] ** -0.5)

    scores, choices = torch.randn(TOKENS, E, device="cuda").topk(TOP_K)
    return {
        "x": random(TOKENS, HIDDEN) * HIDDEN**0.5,
        "up": random(E, 2 * N, HIDDEN),
        "down": random(E, HIDDEN, N),
        "scales": scores.softmax(1),
        "choices": choices.int(),
    }


def plain(x, up, down, scales, choices):
    """The same in FP32, one expert after another."""
    out = torch.zeros_like(x, dtype=torch.float32)
    for expert in range(len(up)):
        tokens, places = torch.where(choices == expert)
        gates, values = (x[tokens].float() @ up[expert].float().T).chunk(2, 1)
        results = (torch.nn.functional.silu(gates) * values) @ down[expert].float().T
        out[tokens] += scales[tokens, places, None] * results
    return out
