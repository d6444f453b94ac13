// C = A * W', where A (m x k) and C (m x n) are BF16, and the weights W (n x k) are MXFP8 or MXFP4: narrow codes,
// with a scale for each 32 along k. All are row-major. The names in capitals come from spec.yaml.
//
// Codes pass through shared memory, become BF16 in registers, and go to the tensor cores. There the weights take
// the side of 16 and A the side of 8, which wastes least when m is small.
#include "ptx.cuh"
#include "decode.cuh"

using Format = FORMAT;
using bfloat16 = unsigned short;
using byte = unsigned char;
using Chunk = uint4;  // What one copy or load moves.

// A patch is what a warp decodes at once: 16 rows by 128 of k, which is 32 codes and their scale in two rows a lane.
// Pre-tiled weights are an array of these.
constexpr int lane_chunks = Format::bits / 4, row_chunks = 4 * lane_chunks;
struct Patch {
  Chunk codes[16 * row_chunks];
  byte scales[16][4];
};

// A block's warps lie `slices` deep along k, and each takes WARP_N rows of W against all TILE_M rows of A.
constexpr int slices = TILE_K / 128, threads = 32 * slices * (TILE_N / WARP_N);
constexpr int warp_patches = WARP_N / 16, warp_octets = TILE_M / 8;
using StageOfW = Patch[TILE_N / 16][slices];
using StageOfA = Chunk[slices][TILE_M * 16];
using Sums = float[warp_patches][warp_octets][4];
using PartialSums = float[slices][TILE_M][TILE_N + 4];  // The padding spreads a warp's stores over the banks.

// Where a chunk lies in rows of 4 * LaneChunks, so that eight lanes that read together meet in no bank.
template <int LaneChunks>
__device__ unsigned swizzled(unsigned chunk) {
  return LaneChunks == 1 ? chunk : LaneChunks == 2 ? chunk ^ (chunk >> 3 & 1) : chunk ^ (chunk >> 4 & 1) ^ (chunk >> 2 & 2);
}

// Shares out the cells of a Rows x Columns grid, neighbours to neighbouring threads.
template <int Rows, int Columns, typename Visit>
__device__ void for_own_cells(Visit visit) {
#pragma unroll
  for (int first = 0; first < Rows * Columns; first += threads) {
    unsigned cell = first + threadIdx.x;
    if (first + threads <= Rows * Columns || cell < Rows * Columns) visit(cell / Columns, cell % Columns);
  }
}

// In the three loads, the pointers are at the tile's first row, `rows` are left from there, and zeros fill the rest.
__device__ void load_a(StageOfA& stage, const bfloat16* a, int rows, int k, int first_k) {
  for_own_cells<TILE_M, TILE_K / 8>([&](int row, int chunk) {
    start_copy<16>(&stage[chunk / 16][swizzled<4>(row * 16 + chunk % 16)], a + first_k + (row * k + 8 * chunk),
                   row < rows && 8 * chunk < k - first_k);
  });
}

__device__ void load_plain(StageOfW& stage, const Chunk* codes, const byte* scales, int rows, int k, int first_k) {
  int blocks = k / 32, first = first_k / 32;
  for_own_cells<TILE_N, slices * row_chunks>([&](int row, int chunk) {
    Chunk* patch = stage[row / 16][chunk / row_chunks].codes;
    start_copy<16>(patch + swizzled<lane_chunks>(row % 16 * row_chunks + chunk % row_chunks),
                   codes + first * lane_chunks + (row * blocks * lane_chunks + chunk),
                   row < rows && chunk / lane_chunks < blocks - first);
  });
  for_own_cells<TILE_N, slices>([&](int row, int slice) {
    byte* to = stage[row / 16][slice].scales[row % 16];
    const byte* from = scales + first + (row * blocks + 4 * slice);
    int left = row < rows ? blocks - first - 4 * slice : 0;
    if (K_MULTIPLE == 128)
      start_copy<4>(to, from, left > 0);
    else  // The rows of scales do not start on 4 bytes, which such a copy needs.
      for (int i = 0; i < 4; ++i) to[i] = i < left ? from[i] : 0;
  });
}

__device__ void load_tiled(StageOfW& stage, const Patch* patches, int rows, int k, int first_k) {
  constexpr int patch_chunks = sizeof(Patch) / sizeof(Chunk);
  int across = (k + 127) / 128, first = first_k / 128;
  for_own_cells<TILE_N / 16, slices * patch_chunks>([&](int band, int chunk) {
    Chunk* patch = reinterpret_cast<Chunk*>(&stage[band][chunk / patch_chunks]);
    start_copy<16>(patch + swizzled<lane_chunks>(chunk % patch_chunks),
                   reinterpret_cast<const Chunk*>(patches + first) + (band * across * patch_chunks + chunk),
                   16 * band < rows && chunk / patch_chunks < across - first);
  });
}

// What a lane holds of one row of a patch.
struct ScaledBlock {
  alignas(16) unsigned words[4 * lane_chunks];
  unsigned scale;
};
using Blocks = ScaledBlock[warp_patches][2];

// The sum over k takes any order, so a lane gives the tensor cores its own 32 values, and the same 32 of A.
template <bool Usual>
__device__ void add_products(Sums& sums, const Blocks& blocks, const Chunk* a, int lane) {
  constexpr int word_pairs = 16 / Format::bits;
#pragma unroll
  for (int chunk = 0; chunk < 4; ++chunk) {
    Pair w[warp_patches][2][4];
#pragma unroll
    for (int i = 0; i < warp_patches * 8; ++i) {
      const ScaledBlock& block = blocks[i / 8][i / 4 % 2];
      int pair = 4 * chunk + i % 4;
      w[i / 8][i / 4 % 2][i % 4] = decode<Format, Usual>(block.words[pair / word_pairs], pair % word_pairs, block.scale);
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

struct Place {
  int lane = threadIdx.x % 32, slice = threadIdx.x / 32 % slices, band = threadIdx.x / 32 / slices * warp_patches;
};

__device__ void multiply_stage(Sums& sums, const StageOfW& w, const StageOfA& a, Place own) {
  Blocks blocks;
  unsigned marks = 0;
#pragma unroll
  for (int i = 0; i < 2 * warp_patches; ++i) {
    const Patch& patch = w[own.band + i / 2][own.slice];
    ScaledBlock& block = blocks[i / 2][i % 2];
    int index = own.lane + 32 * (i % 2);
#pragma unroll
    for (int chunk = 0; chunk < lane_chunks; ++chunk)
      reinterpret_cast<Chunk*>(block.words)[chunk] = patch.codes[swizzled<lane_chunks>(index * lane_chunks + chunk)];
    marks |= block.scale = patch.scales[index / 4][index % 4];
#pragma unroll
    for (unsigned word : block.words) marks |= Format::nan_marks(word);
  }
  if (__all_sync(~0u, is_usual(marks)))
    add_products<true>(sums, blocks, a[own.slice], own.lane);
  else
    add_products<false>(sums, blocks, a[own.slice], own.lane);
}

// Adds up the slices of the `Parts` blocks that share a tile. Each of them writes a part of it.
template <int Parts>
__device__ void store_tile(bfloat16* c, int rows, int columns, int n, const PartialSums& partial, int part) {
  Parts > 1 ? sync_cluster() : __syncthreads();
  for (int cell = part * threads + threadIdx.x; cell < min(rows, TILE_M) * TILE_N; cell += Parts * threads) {
    int row = cell / TILE_N, column = cell % TILE_N;
    float sum = 0;
#pragma unroll
    for (int i = 0; i < Parts * slices; ++i) {
      const float* term = &partial[i % slices][row][column];
      sum += Parts > 1 ? *in_block(term, i / slices) : *term;
    }
    if (column < columns) c[size_t(row) * n + column] = to_bfloat16(sum);
  }
  Parts > 1 ? sync_cluster() : __syncthreads();  // Until here, others read this block's sums.
}

// A job is RESIDENT tiles of C side by side. The first `whole_jobs` get a block each. The rest would leave SMs
// idle, so each is split along k over a cluster of SPLITS blocks.
extern "C" __global__ void __launch_bounds__(threads)
mx_matmul(bfloat16* __restrict__ c, const bfloat16* __restrict__ a, const Chunk* __restrict__ codes,
          const byte* __restrict__ scales, const Patch* __restrict__ tiled, int m, int n, int k, int whole_jobs) {
  int beyond = blockIdx.x - whole_jobs;
  bool split = SPLITS > 1 && beyond >= 0;
  int job = split ? whole_jobs + beyond / SPLITS : blockIdx.x, part = split ? beyond % SPLITS : 0;
  int all_steps = (k + TILE_K - 1) / TILE_K, first_step = all_steps * part / SPLITS;
  int steps = split ? all_steps * (part + 1) / SPLITS - first_step : all_steps;

  // Jobs walk down GROUP_M rows of tiles before they move right, so that those running together share W in L2.
  int jobs_in_group = GROUP_M * ((n + RESIDENT * TILE_N - 1) / (RESIDENT * TILE_N));
  int group_top = job / jobs_in_group * GROUP_M;
  int group_rows = GROUP_M == 1 ? 1 : min((m + TILE_M - 1) / TILE_M - group_top, GROUP_M);
  int top = (group_top + job % jobs_in_group % group_rows) * TILE_M;
  int first_left = job % jobs_in_group / group_rows * RESIDENT * TILE_N;

  // The partial sums take the place of the stages. A resident A has a stage for every step, and lies beyond them.
  extern __shared__ Chunk shared[];
  constexpr size_t w_bytes = STAGES * sizeof(StageOfW);
  constexpr size_t a_offset = RESIDENT > 1 && sizeof(PartialSums) > w_bytes ? sizeof(PartialSums) : w_bytes;
  auto* w_stages = reinterpret_cast<StageOfW*>(shared);
  auto* a_stages = reinterpret_cast<StageOfA*>(shared + a_offset / sizeof(Chunk));
  auto& partial = *reinterpret_cast<PartialSums*>(shared);
  Place own;

#pragma unroll 1
  for (int tile = 0, left = first_left; tile < RESIDENT && left < n; ++tile, left += TILE_N) {
    auto load = [&](int step, int stage) {
      int first_k = (first_step + step) * TILE_K;
      size_t block = size_t(left) * (k / 32), patch = size_t(left / 16) * ((k + 127) / 128);
      if (step < steps) {
        if (PRETILED)
          load_tiled(w_stages[stage], tiled + patch, n - left, k, first_k);
        else
          load_plain(w_stages[stage], codes + block * lane_chunks, scales + block, n - left, k, first_k);
        if (tile == 0) load_a(a_stages[RESIDENT > 1 ? step : stage], a + size_t(top) * k, m - top, k, first_k);
      }
      end_copy_group();
    };

    Sums sums = {};
#pragma unroll 1
    for (int step = 0; step < STAGES - 1; ++step) load(step, step);
#pragma unroll 1
    for (int step = 0, stage = 0, free = STAGES - 1; step < steps; ++step) {
      wait_for_copy_groups<STAGES - 2>();
      __syncthreads();  // This step's stage is full, and the last step's is free.
      load(step + STAGES - 1, free);
      multiply_stage(sums, w_stages[stage], a_stages[RESIDENT > 1 ? step : stage], own);
      free = stage;
      stage = stage == STAGES - 1 ? 0 : stage + 1;
    }

    __syncthreads();
#pragma unroll
    for (int i = 0; i < warp_patches * warp_octets * 4; ++i) {
      int p = i / 4 / warp_octets, octet = i / 4 % warp_octets;
      int row = 8 * octet + own.lane % 4 * 2 + i % 2, column = 16 * (own.band + p) + own.lane / 4 + i / 2 % 2 * 8;
      partial[own.slice][row][column] = sums[p][octet][i % 4];
    }
    bfloat16* corner = c + size_t(top) * n + left;
    if (split)
      store_tile<SPLITS>(corner, m - top, n - left, n, partial, part);
    else
      store_tile<1>(corner, m - top, n - left, n, partial, 0);
  }
}
