// C = A * W', where A (m x k) and C (m x n) are BF16, and the weights W (n x k) are MXFP8 or MXFP4: narrow
// codes, with a scale for each 32 along k. All are row-major. The names in capitals come from spec.yaml.
//
// Codes pass through shared memory, become BF16 in registers, and go to the tensor cores. There the weights
// take the side of 16 and A the side of 8, which wastes least when m is small.
#include "partial_sums.cuh"

using SliceOfA = Chunk[TILE_M * 16];
using StageOfA = SliceOfA[slices];

// Where a chunk lies in rows of 4 * LaneChunks, so that eight lanes that read together meet in no bank.
template <int LaneChunks>
__device__ unsigned swizzled(unsigned chunk) {
  if (LaneChunks == 1) return chunk;
  return LaneChunks == 2 ? chunk ^ (chunk >> 3 & 1) : chunk ^ (chunk >> 4 & 1) ^ (chunk >> 2 & 2);
}

// A warp copies two rows at a time, from `row` on, and the bands take turns.
__device__ void load_a(SliceOfA& to, Source<Chunk> a, int step, int row, int lane) {
#pragma unroll
  for (int down = 0; down < TILE_M; down += 2 * bands)
    if (down + 2 * bands <= TILE_M || row + down < TILE_M)
      start_copy<16>(to + 16 * (row + down) + swizzled<4>(lane), a.at(down, step * (TILE_K / 8)),
                     a.has(down, step * (TILE_K / 8)));
}

// A warp decodes a patch at once. A lane has one block in each of two rows.
struct ScaledBlock {
  alignas(16) unsigned words[4 * block_chunks];
  unsigned scale;
};
using Blocks = ScaledBlock[warp_patches][2];

// The sum over k takes any order, so a lane gives the tensor cores its own 32 values, and the same 32 of A.
// The rare case stays a loop, which saves registers and compile time. A loop cannot index registers, so each
// turn moves the words down.
template <bool Usual>
__device__ void add_products(Sums& sums, Blocks& blocks, const Chunk* a, int lane) {
  constexpr int word_pairs = 16 / Format::bits;
#pragma unroll(Usual ? 4 : 1)
  for (int chunk = 0; chunk < 4; ++chunk) {
    Pair w[warp_patches][2][4];
#pragma unroll
    for (int i = 0; i < 2 * warp_patches; ++i) {
      auto& [words, scale] = blocks[i / 2][i % 2];
#pragma unroll
      for (int pair = 0; pair < 4; ++pair)
        w[i / 2][i % 2][pair] = decode<Format, Usual>(words[pair / word_pairs], pair % word_pairs, scale);
#pragma unroll
      for (int j = 0; j < 3 * block_chunks; ++j) words[j] = words[j + block_chunks];
    }
#pragma unroll
    for (int octet = 0; octet < warp_octets; ++octet) {
      Chunk x = a[128 * octet + swizzled<4>(4 * lane + chunk)];
#pragma unroll
      for (int p = 0; p < warp_patches; ++p) {
        mma(sums[p][octet], w[p][0][0], w[p][1][0], w[p][0][1], w[p][1][1], x.x, x.y);
        mma(sums[p][octet], w[p][0][2], w[p][1][2], w[p][0][3], w[p][1][3], x.z, x.w);
      }
    }
  }
}

__device__ void multiply_stage(Sums& sums, const Patches& w, const SliceOfA& a, int lane) {
  Blocks blocks;
  unsigned marks = 0;
#pragma unroll
  for (int i = 0; i < 2 * warp_patches; ++i) {
    const Patch& patch = w[i / 2];
    ScaledBlock& block = blocks[i / 2][i % 2];
    int index = lane + 32 * (i % 2);
#pragma unroll
    for (int j = 0; j < block_chunks; ++j)
      reinterpret_cast<Chunk*>(block.words)[j] = patch.codes[swizzled<block_chunks>(index * block_chunks + j)];
    marks |= block.scale = patch.scales[index / 4][index % 4];
#pragma unroll
    for (unsigned word : block.words) marks |= Format::nan_marks(word);
  }
  if (__all_sync(~0u, is_usual(marks)))
    add_products<true>(sums, blocks, a, lane);
  else
    add_products<false>(sums, blocks, a, lane);
}

extern "C" __global__ void __launch_bounds__(threads, 1)
mx_matmul(Output* __restrict__ c, const Chunk* __restrict__ a, const Chunk* __restrict__ codes,
          const byte* __restrict__ scales, const Patch* __restrict__ tiled, int m, int n, int k,
          int whole_jobs) {
  Job job(m, n, k, whole_jobs);

  // The partial sums take the place of the stages. A resident A lies beyond them, with a stage a step.
  extern __shared__ Chunk shared[];
  constexpr size_t w_bytes = STAGES * sizeof(StageOfW);
  constexpr size_t a_offset = RESIDENT > 1 && sizeof(PartialSums) > w_bytes ? sizeof(PartialSums) : w_bytes;
  auto* w_stages = reinterpret_cast<StageOfW*>(shared);
  auto* a_stages = reinterpret_cast<StageOfA*>(shared + a_offset / sizeof(Chunk));
  auto& partial = *reinterpret_cast<PartialSums*>(shared);
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32, slice = warp % slices, band = warp / slices;
  int first_slice = job.first_step * slices + slice;
  Source<Chunk> from_a(a, m, k / 8, job.top + 2 * band + lane / 16, 16 * first_slice + lane % 16);

#pragma unroll 1
  for (int tile = 0, left = job.left; tile < RESIDENT && left < n; ++tile, left += TILE_N) {
    Weights weights(codes, scales, tiled, n, k, left + band * WARP_N, first_slice, lane);
    auto load = [&](int step, int stage) {
      if (step < job.steps) {
        weights.load(w_stages[stage][warp], step, [&](int first) { return first + swizzled<block_chunks>(lane); });
        if (tile == 0) load_a(a_stages[RESIDENT > 1 ? step : stage][slice], from_a, step, 2 * band, lane);
      }
      end_copy_group();
    };

    Sums sums = {};
#pragma unroll 1
    for (int step = 0; step < STAGES - 1; ++step) load(step, step);
#pragma unroll 1
    for (int step = 0, stage = 0, free = STAGES - 1; step < job.steps; ++step) {
      wait_for_copy_groups<STAGES - 2>();
      sync_warps<bands, slices>(slice);  // This step's stage is full, and the last step's is free.
      load(step + STAGES - 1, free);
      multiply_stage(sums, w_stages[stage][warp], a_stages[RESIDENT > 1 ? step : stage][slice], lane);
      free = stage;
      stage = stage == STAGES - 1 ? 0 : stage + 1;
    }
    store_tile(c, m, n, job, left, sums, partial);
  }
}
