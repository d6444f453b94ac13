// How the weights reach shared memory. The names in capitals come from spec.yaml.
#pragma once
#include "ptx.cuh"
#include "decode.cuh"

using Format = FORMAT<PRETILED>;
using byte = unsigned char;
using Chunk = uint4;  // What one copy or load moves.

// A patch is 16 rows by 128 of k: four blocks of 32 codes a row, and their scales. Pre-tiled weights are an
// array of patches.
constexpr int block_chunks = Format::bits / 4, row_chunks = 4 * block_chunks;
struct Patch {
  Chunk codes[16 * row_chunks];
  byte scales[16][4];
};

// A block's warps form a grid: bands of WARP_N rows of W, by slices of 128 along k. A warp copies its own
// patches, and the warps of a slice share A.
constexpr int bands = TILE_N / WARP_N, slices = TILE_K / 128, threads = 32 * bands * slices;
constexpr int warp_patches = WARP_N / 16;
using Patches = Patch[warp_patches];
using StageOfW = Patches[bands * slices];

// One lane's share of the copies from a matrix. Its address is worked out once, since arithmetic in the loop
// would take as long as the decoding. Past the last row or column, the copies write zeros.
template <typename Value>
struct Source {
  const Value* first;
  int pitch, rows_left, columns_left;

  __device__ Source(const Value* matrix, int rows, int columns, int row, int column)
      : first(matrix + size_t(row) * columns + column),
        pitch(columns),
        rows_left(rows - row),
        columns_left(columns - column) {}

  __device__ const Value* at(int down, int right) const { return first + right + down * pitch; }
  __device__ bool has(int down, int right) const { return down < (right < columns_left ? rows_left : 0); }
};

// A warp's rows of W from `row` on, and in each step one slice of them.
struct Weights {
  Source<Patch> tiled;
  Source<byte> scales;
  Source<Chunk> codes;
  int lane;

  __device__ Weights(const Chunk* codes, const byte* scales, const Patch* tiled, int n, int k, int row,
                     int first_slice, int lane)
      : tiled(tiled, (n + 15) / 16, (k + 127) / 128, row / 16, first_slice),
        scales(scales, n, k / 32, row + lane, 4 * first_slice),
        codes(codes, n, k / 32 * block_chunks, row + lane / row_chunks,
              row_chunks * first_slice + lane % row_chunks),
        lane(lane) {}

  // Of a patch's 32 chunks from `first` on, this lane's goes to `place(first)`. The scales must stay where they are.
  template <typename Place>
  __device__ void load(Patches& to, int step, Place place) const {
    PRETILED ? load_tiled(to, step, place) : load_plain(to, step, place);
  }

  template <typename Place>
  __device__ void load_plain(Patches& to, int step, Place place) const {
    int block = step * (TILE_K / 32), chunk = block * block_chunks;
#pragma unroll
    for (int down = 0; down < WARP_N; down += 32 / row_chunks)
      start_copy<16>(to[down / 16].codes + place(down % 16 * row_chunks), codes.at(down, chunk),
                     codes.has(down, chunk));
#pragma unroll
    for (int down = 0; down < WARP_N; down += 32) {
      if (down + 32 > WARP_N && lane >= 16) break;
      byte* four = to[down / 16 + lane / 16].scales[lane % 16];
      if (K_MULTIPLE == 128)
        start_copy<4>(four, scales.at(down, block), scales.has(down, block));
      else  // The rows of scales do not start on 4 bytes, which such a copy needs.
        for (int i = 0; i < 4; ++i) four[i] = scales.has(down, block + i) ? *scales.at(down, block + i) : 0;
    }
  }

  template <typename Place>
  __device__ void load_tiled(Patches& to, int step, Place place) const {
    constexpr int chunks = sizeof(Patch) / sizeof(Chunk);
#pragma unroll
    for (int down = 0; down < warp_patches; ++down)
#pragma unroll
      for (int i = 0; i < chunks; i += 32)
        if (i + 32 <= chunks || i + lane < chunks)
          start_copy<16>(reinterpret_cast<Chunk*>(to + down) + place(i),
                         reinterpret_cast<const Chunk*>(tiled.at(down, step * slices)) + i + lane,
                         tiled.has(down, step * slices));
  }
};
