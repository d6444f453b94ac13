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

// One row of a patch, as it is stored. Each of the four lanes that share it holds all of it.
struct Row {
  unsigned words[4 * row_chunks];
  unsigned scales;  // A byte for each block.
};
using Rows = Row[2 * warp_patches];
using Decoded = Pair[2 * warp_patches][16];  // A lane's share of those rows, in BF16.

// A step has eight parts of 16 along k. This reads an eighth of the rows.
__device__ __forceinline__ void read_part(Rows& rows, const Patches& patches, int part) {
  unsigned upper = threadIdx.x % 32 / 4 * 2, first = place_of(upper * row_chunks);
#pragma unroll
  for (int patch = 0; patch < warp_patches; ++patch)
#pragma unroll
    for (int i = part * row_chunks / 4; i < (part + 1) * row_chunks / 4; ++i) {
      int lower = i % 2, chunk = i / 2;
      Row& row = rows[2 * patch + lower];
      auto [x, y, z, w] = patches[patch].codes[(first ^ chunk % 4) + chunk / 4 * 4 + lower * row_chunks];
      unsigned* words = row.words + 4 * chunk;
      words[0] = x, words[1] = y, words[2] = z, words[3] = w;
      if (chunk == 0) row.scales = reinterpret_cast<const unsigned*>(patches[patch].scales)[upper + lower];
    }
}

// This lane's `i`th pair of the row.
__device__ __forceinline__ Pair spread_own(const Row& row, int i) {
  unsigned turn = threadIdx.x % 4, choice = 0x40 + 0x11 * turn;
  if (Format::bits == 8) return mxfp8<PRETILED>::spread(row.words[2 * i], turn, row.words[2 * i + 1]);
  if (PRETILED) return spread_any_pair(row.words[i], turn);
  const unsigned* block = row.words + i / 4 * 4;
  return Format::spread(permute(permute(block[0], block[1], choice), permute(block[2], block[3], choice), 0x5410), i % 4);
}

template <bool Usual>
__device__ __forceinline__ void decode_rows(Decoded& w, const Rows& rows) {
#pragma unroll
  for (int row = 0; row < 2 * warp_patches; ++row) {
    Pair largest = 0;
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      Pair pair = spread_own(rows[row], i);
      if (Format::bits == 8) largest = i ? larger(largest, pair) : pair;
      w[row][i] = scaled<Format, Usual>(pair, permute(rows[row].scales, 0, 0x4440 + i / 4));
    }
    // A NaN has the largest code. Wherever it stands in the row, it makes every sum of that row a NaN.
    if (Format::with_nans(largest) != largest) w[row][15] = ~0u;
  }
}

__device__ __forceinline__ void decode_step(Decoded& w, const Rows& rows) {
  unsigned marks = 0;
#pragma unroll
  for (const Row& row : rows) marks |= row.scales;
  __all_sync(~0u, is_usual(marks)) ? decode_rows<true>(w, rows) : decode_rows<false>(w, rows);
}
