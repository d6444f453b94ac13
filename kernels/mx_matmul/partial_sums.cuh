// How the sums of mx_matmul.cu reach C: through shared memory, where the slices and the splits are added up.
#pragma once
#include "jobs.cuh"

constexpr int warp_octets = TILE_M / 8;
using Sums = float[warp_patches][warp_octets][4];
using PartialSums = float[slices][TILE_M][TILE_N + 4];  // The padding spreads a warp's stores over the banks.

// Adds up the slices of the `Parts` blocks that share a tile. Each of them writes a part of it.
template <int Parts>
__device__ void add_up(Output* c, int rows, int columns, int n, const PartialSums& partial, int part) {
  Parts > 1 ? sync_cluster() : __syncthreads();
  int cells = min(rows, TILE_M) * (TILE_N / 4);
  for (int cell = part * threads + threadIdx.x; cell < cells; cell += Parts * threads) {
    int row = cell / (TILE_N / 4), column = cell % (TILE_N / 4) * 4;
    float4 sum = {};
#pragma unroll
    for (int i = 0; i < Parts * slices; ++i) {
      auto* own = reinterpret_cast<const float4*>(&partial[i % slices][row][column]);
      float4 term = Parts > 1 ? *in_block(own, i / slices) : *own;
      sum = {sum.x + term.x, sum.y + term.y, sum.z + term.z, sum.w + term.w};
    }
    Pair low = to_pair(sum.x, sum.y), high = to_pair(sum.z, sum.w);
    Output* to = c + size_t(row) * n + column;
    if (n % 4 == 0 && column < columns)
      *reinterpret_cast<uint2*>(to) = {low, high};
    else
      for (int i = 0; i < 4; ++i)
        if (column + i < columns) to[i] = (i < 2 ? low : high) >> i % 2 * 16;
  }
  Parts > 1 ? sync_cluster() : __syncthreads();  // Until here, others read this block's sums.
}

// Every thread calls it with its own sums. `partial` may lie where the stages were.
__device__ __forceinline__ void store_tile(Output* c, int m, int n, const Job& job, int left, const Sums& sums,
                                           PartialSums& partial) {
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32, slice = warp % slices, band = warp / slices;
  __syncthreads();
#pragma unroll
  for (int i = 0; i < warp_patches * warp_octets * 4; ++i) {
    int p = i / 4 / warp_octets, octet = i / 4 % warp_octets;
    int row = 8 * octet + lane % 4 * 2 + i % 2, column = band * WARP_N + 16 * p + lane / 4 + i / 2 % 2 * 8;
    partial[slice][row][column] = sums[p][octet][i % 4];
  }
  Output* corner = c + size_t(job.top) * n + left;
  if (job.is_split)
    add_up<SPLITS>(corner, m - job.top, n - left, n, partial, job.part);
  else
    add_up<1>(corner, m - job.top, n - left, n, partial, 0);
}
