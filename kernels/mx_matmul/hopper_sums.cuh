// How the sums of hopper.cu reach C: straight from the registers, unless blocks share the tile.
#pragma once
#include "hopper_ring.cuh"
#include "jobs.cuh"

// A fragment is 8 rows of C by a patch's 16 columns. A thread has two columns in each of two rows.
constexpr int octets = TILE_M / 8, fragments = warp_patches * octets;

// Where a thread's sums go. Two go in one store where n is `Even`.
template <bool Even>
struct Target {
  Output* first;
  int pitch, rows_left, columns_left;

  __device__ Target(Output* c, int m, int n, int row, int column)
      : first(c + size_t(row) * n + column), pitch(n), rows_left(m - row), columns_left(n - column) {}

  __device__ void store(int fragment, float4 sums) const {
    int down = fragment % octets * 8, right = fragment / octets * 16;
    put(down, right, to_pair(sums.x, sums.z)), put(down + 1, right, to_pair(sums.y, sums.w));
  }

  __device__ void put(int down, int right, Pair pair) const {
    Output* to = first + size_t(down) * pitch + right;
    if (Even && down < rows_left && right < columns_left) *reinterpret_cast<Pair*>(to) = pair;
    for (int i = 0; i < 2; ++i)
      if (!Even && down < rows_left && right + i < columns_left) to[i] = pair >> 16 * i;
  }
};

// The blocks that share a tile take its fragments in turn to add up. Each warp has an inbox for the others' sums.
constexpr int fragments_each = (fragments + SPLITS - 1) / SPLITS, fragment_bytes = 512;
constexpr int inbox_bytes = (SPLITS - 1) * fragments_each * fragment_bytes;

// The inboxes take the place of the stages. The barrier `delivered` counts what has reached this warp's.
template <bool Even>
__device__ __forceinline__ void add_parts(const Target<Even>& target, const float4* sums, u32 part, u32 warp, u32 delivered) {
  auto slot = [&](int fragment, u32 sender) {
    return warp * inbox_bytes + (sender * fragments_each + fragment / SPLITS) * fragment_bytes + threadIdx.x % 32 * 16;
  };
  if (is_elected()) barrier_expect(delivered, (SPLITS - 1) * ((fragments + SPLITS - 1 - part) / SPLITS) * fragment_bytes);
  arrive_in_cluster(), wait_for_cluster();
#pragma unroll
  for (int adder = 0; adder < SPLITS; ++adder)
    if (adder != part)
#pragma unroll
      for (int i = adder; i < fragments; i += SPLITS) send(sums[i], shared(slot(i, part - (part > adder))), delivered, adder);

  barrier_wait(delivered, 0);
#pragma unroll
  for (int adder = 0; adder < SPLITS; ++adder)
    if (adder == part)
#pragma unroll
      for (int i = adder; i < fragments; i += SPLITS) {
        float4 sum = sums[i];
#pragma unroll
        for (int sender = 0; sender < SPLITS - 1; ++sender) {
          float4 term = *reinterpret_cast<float4*>(memory + slot(i, sender));
          sum = {sum.x + term.x, sum.y + term.y, sum.z + term.z, sum.w + term.w};
        }
        target.store(i, sum);
      }
}

template <bool Even>
__device__ __forceinline__ void store_sums(Output* c, int m, int n, const Job& job, const float4* sums, u32 warp, u32 delivered) {
  Target<Even> target(c, m, n, job.top + threadIdx.x % 4 * 2, job.left + warp * WARP_N + threadIdx.x % 32 / 4 * 2);
  if (job.is_split) return add_parts(target, sums, job.part, warp, delivered);
#pragma unroll
  for (int i = 0; i < fragments; ++i) target.store(i, sums[i]);
}
