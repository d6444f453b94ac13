// C = A * W', where A (m x k) and C (m x n) are BF16, and the weights W (n x k) are MXFP8 or MXFP4: narrow
// codes, with a scale for each 32 along k. All are row-major. The names in capitals come from spec.yaml.
//
// Codes pass through shared memory, become BF16 in registers, and go to the tensor cores. There the weights
// take the side of 16 and A the side of 8, which wastes least when m is small.
#include "ptx.cuh"
#include "decode.cuh"

using Format = FORMAT<PRETILED>;
using bfloat16 = unsigned short;
using byte = unsigned char;
using Chunk = uint4;  // What one copy or load moves.

// A patch is what a warp decodes at once: 16 rows by 128 of k. A lane has 32 codes and their scale in each of
// two rows. Pre-tiled weights are an array of patches.
constexpr int lane_chunks = Format::bits / 4, row_chunks = 4 * lane_chunks;
struct Patch {
  Chunk codes[16 * row_chunks];
  byte scales[16][4];
};

// A block's warps form a grid: bands of WARP_N rows of W, by slices of 128 along k. A warp copies its own
// patches, and the warps of a slice share A.
constexpr int bands = TILE_N / WARP_N, slices = TILE_K / 128, threads = 32 * bands * slices;
constexpr int warp_patches = WARP_N / 16, warp_octets = TILE_M / 8;
using Patches = Patch[warp_patches];
using SliceOfA = Chunk[TILE_M * 16];
using StageOfW = Patches[bands * slices];
using StageOfA = SliceOfA[slices];
using Sums = float[warp_patches][warp_octets][4];
using PartialSums = float[slices][TILE_M][TILE_N + 4];  // The padding spreads a warp's stores over the banks.

// Where a chunk lies in rows of 4 * LaneChunks, so that eight lanes that read together meet in no bank.
template <int LaneChunks>
__device__ unsigned swizzled(unsigned chunk) {
  if (LaneChunks == 1) return chunk;
  return LaneChunks == 2 ? chunk ^ (chunk >> 3 & 1) : chunk ^ (chunk >> 4 & 1) ^ (chunk >> 2 & 2);
}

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

// A warp copies two rows at a time, from `row` on, and the bands take turns.
__device__ void load_a(SliceOfA& to, Source<Chunk> a, int step, int row, int lane) {
#pragma unroll
  for (int down = 0; down < TILE_M; down += 2 * bands)
    if (down + 2 * bands <= TILE_M || row + down < TILE_M)
      start_copy<16>(to + 16 * (row + down) + swizzled<4>(lane), a.at(down, step * (TILE_K / 8)),
                     a.has(down, step * (TILE_K / 8)));
}

__device__ void load_plain(Patches& to, Source<Chunk> codes, Source<byte> scales, int step, int lane) {
  int block = step * (TILE_K / 32), chunk = block * lane_chunks;
#pragma unroll
  for (int down = 0; down < WARP_N; down += 32 / row_chunks)
    start_copy<16>(to[down / 16].codes + down % 16 * row_chunks + swizzled<lane_chunks>(lane),
                   codes.at(down, chunk), codes.has(down, chunk));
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

__device__ void load_tiled(Patches& to, Source<Patch> tiled, int step, int lane) {
  constexpr int chunks = sizeof(Patch) / sizeof(Chunk);
#pragma unroll
  for (int down = 0; down < warp_patches; ++down)
#pragma unroll
    for (int i = 0; i < chunks; i += 32)
      if (i + 32 <= chunks || i + lane < chunks)
        start_copy<16>(reinterpret_cast<Chunk*>(to + down) + i + swizzled<lane_chunks>(lane),
                       reinterpret_cast<const Chunk*>(tiled.at(down, step * slices)) + i + lane,
                       tiled.has(down, step * slices));
}

// What a lane holds of one row of a patch.
struct ScaledBlock {
  alignas(16) unsigned words[4 * lane_chunks];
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
      for (int j = 0; j < 3 * lane_chunks; ++j) words[j] = words[j + lane_chunks];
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
    for (int j = 0; j < lane_chunks; ++j)
      reinterpret_cast<Chunk*>(block.words)[j] = patch.codes[swizzled<lane_chunks>(index * lane_chunks + j)];
    marks |= block.scale = patch.scales[index / 4][index % 4];
#pragma unroll
    for (unsigned word : block.words) marks |= Format::nan_marks(word);
  }
  if (__all_sync(~0u, is_usual(marks)))
    add_products<true>(sums, blocks, a, lane);
  else
    add_products<false>(sums, blocks, a, lane);
}

// Adds up the slices of the `Parts` blocks that share a tile. Each of them writes a part of it.
template <int Parts>
__device__ void store_tile(bfloat16* c, int rows, int columns, int n, const PartialSums& partial, int part) {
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
    bfloat16* to = c + size_t(row) * n + column;
    if (n % 4 == 0 && column < columns)
      *reinterpret_cast<uint2*>(to) = {low, high};
    else
      for (int i = 0; i < 4; ++i)
        if (column + i < columns) to[i] = (i < 2 ? low : high) >> i % 2 * 16;
  }
  Parts > 1 ? sync_cluster() : __syncthreads();  // Until here, others read this block's sums.
}

// A job is RESIDENT tiles of C side by side. The first `whole_jobs` get a block each. The rest would leave
// SMs idle, so each is split along k over a cluster of SPLITS blocks.
extern "C" __global__ void __launch_bounds__(threads, 1)
mx_matmul(bfloat16* __restrict__ c, const Chunk* __restrict__ a, const Chunk* __restrict__ codes,
          const byte* __restrict__ scales, const Patch* __restrict__ tiled, int m, int n, int k,
          int whole_jobs) {
  int beyond = blockIdx.x - whole_jobs;
  bool split = SPLITS > 1 && beyond >= 0;
  int job = split ? whole_jobs + beyond / SPLITS : blockIdx.x, part = split ? beyond % SPLITS : 0;
  int all_steps = (k + TILE_K - 1) / TILE_K, first_step = all_steps * part / SPLITS;
  int steps = split ? all_steps * (part + 1) / SPLITS - first_step : all_steps;

  // Jobs walk down GROUP_M rows of tiles before they move right, so that concurrent ones share W in L2.
  int jobs_in_group = GROUP_M * ((n + RESIDENT * TILE_N - 1) / (RESIDENT * TILE_N));
  int group_top = job / jobs_in_group * GROUP_M;
  int group_rows = GROUP_M == 1 ? 1 : min((m + TILE_M - 1) / TILE_M - group_top, GROUP_M);
  int top = (group_top + job % jobs_in_group % group_rows) * TILE_M;
  int first_left = job % jobs_in_group / group_rows * RESIDENT * TILE_N;

  // The partial sums take the place of the stages. A resident A lies beyond them, with a stage a step.
  extern __shared__ Chunk shared[];
  constexpr size_t w_bytes = STAGES * sizeof(StageOfW);
  constexpr size_t a_offset = RESIDENT > 1 && sizeof(PartialSums) > w_bytes ? sizeof(PartialSums) : w_bytes;
  auto* w_stages = reinterpret_cast<StageOfW*>(shared);
  auto* a_stages = reinterpret_cast<StageOfA*>(shared + a_offset / sizeof(Chunk));
  auto& partial = *reinterpret_cast<PartialSums*>(shared);
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32, slice = warp % slices, band = warp / slices;
  int first_slice = first_step * slices + slice;
  Source<Chunk> from_a(a, m, k / 8, top + 2 * band + lane / 16, 16 * first_slice + lane % 16);

#pragma unroll 1
  for (int tile = 0, left = first_left; tile < RESIDENT && left < n; ++tile, left += TILE_N) {
    int first_row = left + band * WARP_N;
    Source<Patch> from_tiled(tiled, (n + 15) / 16, (k + 127) / 128, first_row / 16, first_slice);
    Source<byte> from_scales(scales, n, k / 32, first_row + lane, 4 * first_slice);
    Source<Chunk> from_codes(codes, n, k / 32 * lane_chunks, first_row + lane / row_chunks,
                             row_chunks * first_slice + lane % row_chunks);
    auto load = [&](int step, int stage) {
      if (step < steps) {
        if (PRETILED)
          load_tiled(w_stages[stage][warp], from_tiled, step, lane);
        else
          load_plain(w_stages[stage][warp], from_codes, from_scales, step, lane);
        if (tile == 0) load_a(a_stages[RESIDENT > 1 ? step : stage][slice], from_a, step, 2 * band, lane);
      }
      end_copy_group();
    };

    Sums sums = {};
#pragma unroll 1
    for (int step = 0; step < STAGES - 1; ++step) load(step, step);
#pragma unroll 1
    for (int step = 0, stage = 0, free = STAGES - 1; step < steps; ++step) {
      wait_for_copy_groups<STAGES - 2>();
      sync_warps<bands, slices>(slice);  // This step's stage is full, and the last step's is free.
      load(step + STAGES - 1, free);
      multiply_stage(sums, w_stages[stage][warp], a_stages[RESIDENT > 1 ? step : stage][slice], lane);
      free = stage;
      stage = stage == STAGES - 1 ? 0 : stage + 1;
    }

    __syncthreads();
#pragma unroll
    for (int i = 0; i < warp_patches * warp_octets * 4; ++i) {
      int p = i / 4 / warp_octets, octet = i / 4 % warp_octets;
      int row = 8 * octet + lane % 4 * 2 + i % 2, column = band * WARP_N + 16 * p + lane / 4 + i / 2 % 2 * 8;
      partial[slice][row][column] = sums[p][octet][i % 4];
    }
    bfloat16* corner = c + size_t(top) * n + left;
    if (split)
      store_tile<SPLITS>(corner, m - top, n - left, n, partial, part);
    else
      store_tile<1>(corner, m - top, n - left, n, partial, 0);
  }
}
