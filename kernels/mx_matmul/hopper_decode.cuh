// From a warp's patches in shared memory to the registers that wgmma multiplies.
//
// A lies in the order of k, so of every four pairs of a row, lane 4 * i + turn must give wgmma the one numbered
// `turn`. Its upper and lower rows are rows 2 * i and 2 * i + 1 of a patch, which makes them neighbours in C.
#pragma once
#include "weights.cuh"

// Where a chunk of a patch lies, so that the rows that are read together meet in no bank.
__device__ inline unsigned place_of(unsigned chunk) { return chunk ^ (chunk / (2 * row_chunks) & 3); }

// In each half the larger magnitude, with any sign.
__device__ inline Pair larger(Pair a, Pair b) {
  asm("max.xorsign.abs.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

using DecodedRow = Pair[16];  // A lane's share of a row of a patch, in BF16.
using Decoded = DecodedRow[2 * warp_patches];

__device__ __forceinline__ void spread_block(Pair* pairs, const Patch& patch, int lower, int block) {
  unsigned rows = place_of(threadIdx.x % 32 / 4 * 2 * row_chunks), turn = threadIdx.x % 4;
#pragma unroll
  for (int i = 0; i < block_chunks; ++i) {
    unsigned chunk = lower * row_chunks + block * block_chunks + i;
    auto [x, y, z, w] = patch.codes[(rows ^ chunk % 4) + chunk / 4 * 4];
    if constexpr (Format::bits == 8) {
      pairs[2 * i] = mxfp8<PRETILED>::spread(x, turn, y), pairs[2 * i + 1] = mxfp8<PRETILED>::spread(z, turn, w);
    } else {
      unsigned words[] = {x, y, z, w}, choice = 0x40 + 0x11 * turn;
      unsigned own = permute(permute(x, y, choice), permute(z, w, choice), 0x5410);
#pragma unroll
      for (int j = 0; j < 4; ++j) pairs[j] = PRETILED ? spread_any_pair(words[j], turn) : Format::spread(own, j);
    }
  }
}

// `scales` has a byte for each of the row's four blocks.
template <bool Usual>
__device__ __forceinline__ void decode_row(DecodedRow& pairs, const Patch& patch, int lower, unsigned scales) {
  Pair largest = 0;
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    if (i % 4 == 0) spread_block(pairs + i, patch, lower, i / 4);
    if (Format::bits == 8) largest = i ? larger(largest, pairs[i]) : pairs[i];
    pairs[i] = scaled<Format, Usual>(pairs[i], permute(scales, 0, 0x4440 + i / 4));
  }
  // A NaN has the largest code. Wherever it stands in the row, it makes every sum of that row a NaN.
  if (Format::with_nans(largest) != largest) pairs[15] = ~0u;
}

__device__ __forceinline__ void decode_step(Decoded& w, const Patches& patches) {
  unsigned scales[2 * warp_patches], marks = 0;
#pragma unroll
  for (int i = 0; i < 2 * warp_patches; ++i)
    marks |= scales[i] = reinterpret_cast<const unsigned*>(patches[i / 2].scales)[threadIdx.x % 32 / 4 * 2 + i % 2];
  if (__all_sync(~0u, is_usual(marks)))
#pragma unroll
    for (int i = 0; i < 2 * warp_patches; ++i) decode_row<true>(w[i], patches[i / 2], i % 2, scales[i]);
  else
#pragma unroll
    for (int i = 0; i < 2 * warp_patches; ++i) decode_row<false>(w[i], patches[i / 2], i % 2, scales[i]);
}
