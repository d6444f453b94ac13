// The ways in which the Hopper kernel's sums reach C.
#pragma once
#include "hopper_layout.cuh"

// Where a warp's sums go. `corner` is the first element of its first fragment.
struct Output {
  void* c;
  int m, n;
  Place corner;

  __device__ Place of(int fragment) const {
    return {corner.row + fragment / fragments_in_band * 64, corner.column + fragment % fragments_in_band * 8};
  }

  __device__ void store(int fragment, float4 sums) const {
    int row = of(fragment).row + threadIdx.x % 32 / 4, column = of(fragment).column + threadIdx.x % 4 * 2;
    if (column < n && row < m) put(row, column, sums.x, sums.y);
    if (column < n && row + 8 < m) put(row + 8, column, sums.z, sums.w);
  }

  __device__ void put(int row, int column, float x, float y) const {
    size_t index = size_t(row) * n + column;
    if constexpr (ATOMIC_SPLIT) {
      add_two(static_cast<float*>(c) + index, x, y);
    } else if constexpr (C_MULTIPLE == 2) {
      store_two(c, index, x, y);
    } else {
      store_one(c, index, x);
      if (column + 1 < n) store_one(c, index + 1, y);
    }
  }
};

// `sent` counts this warp's pieces, which take its STORE_BUFFERS buffers in turn.
template <int Buffers, typename Map>
__device__ __forceinline__ void store_by_copy_engine(const Output& out, const Map& map, const float4* sums,
                                                     u32 warp, u32& sent) {
  int lane = threadIdx.x % 32;
#pragma unroll
  for (int first = 0; first < fragments; first += fragments_in_piece, ++sent) {
    int buffer = pieces_at + (warp * Buffers + sent % Buffers) * piece_bytes;
    if (lane == 0) wait_for_stores<Buffers - 1>();
    __syncwarp();
#pragma unroll
    for (int i = 0; i < fragments_in_piece; ++i) {
      u32 at = swizzled<piece_row_bytes>(lane / 4 * piece_row_bytes + (8 * i + lane % 4 * 2) * output_bytes);
      store_two(memory + buffer + at, 0, sums[first + i].x, sums[first + i].y);
      store_two(memory + buffer + at + piece_bytes / 2, 0, sums[first + i].z, sums[first + i].w);
    }
    publish_writes();
    __syncwarp();
    if (lane == 0) store_box<ATOMIC_SPLIT>(map, out.of(first).row, out.of(first).column, shared(buffer));
  }
}

// With SPLIT_K a block has one tile. Each warp sends its sums to the same warp of the blocks that add them up, in
// a fixed order. No block reads another's memory, so one may end as soon as its own inboxes are full.
__device__ __forceinline__ void add_shares(const Work& work, const Output& out, const float4* sums, u32 warp) {
  if (out.corner.row >= out.m) return;
  auto slot = [&](int share, int i) {
    return inboxes_at + warp * inbox_bytes + (share * run + i) * fragment_bytes + threadIdx.x % 32 * 16;
  };
#pragma unroll
  for (int fragment = 0; fragment < fragments; ++fragment)
    send(sums[fragment], shared(slot(work.share, fragment % run)), delivered(warp),
         work.rank_of(work.down, work.across, fragment / run));

  int first = work.share * run, count = min(run, fragments - first);
  if (count <= 0) return;
  if (is_elected()) barrier_expect(delivered(warp), SPLIT_K * count * fragment_bytes);
  barrier_wait(delivered(warp), 0);
#pragma unroll
  for (int i = 0; i < run; ++i) {
    float4 total = {};
#pragma unroll
    for (int share = 0; share < SPLIT_K; ++share) {
      float4 part = *reinterpret_cast<float4*>(memory + slot(share, i));
      total = {total.x + part.x, total.y + part.y, total.z + part.z, total.w + part.w};
    }
    if (i < count) out.store(first + i, total);
  }
}
