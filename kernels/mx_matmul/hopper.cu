// The product of mx_matmul.cu for larger m, on Hopper. It reads the same weights in the same forms.
//
// The copy engine brings A, which wgmma reads from shared memory. Each warp copies its own rows of W, and decodes
// one block of them into registers while the tensor cores multiply the block before it.
#define INPUT bfloat16
#define OUTPUT bfloat16
#include "hopper_ring.cuh"
#include "jobs.cuh"

// A stage of A is two boxes of 64 along k. The partial sums take the place of the stages, but not of the barriers.
constexpr int box_bytes = 128 * TILE_M, weights_at = STAGES * 2 * box_bytes;
constexpr int stages_end = weights_at + STAGES * sizeof(StageOfW);
constexpr int barriers_at = stages_end > sizeof(PartialSums) ? stages_end : sizeof(PartialSums);
using Ring = StageRing<STAGES, 2 * box_bytes, barriers_at>;

// Where a chunk of a patch lies, so that the rows that a warp reads together meet in no bank.
__device__ inline unsigned place_of(unsigned chunk) { return chunk ^ (chunk >> 3 & 3); }

// A lies in the order of k, so of a block's 16 pairs, lane 4 * row + turn must give wgmma those numbered
// 4 * i + turn. This spreads them, and returns their nan_marks. `rows` are the upper or lower eight of a patch.
__device__ __forceinline__ unsigned spread_own(Pair (&pairs)[4], const Chunk* rows, int block) {
  unsigned row = threadIdx.x % 32 / 4, turn = threadIdx.x % 4, marks = 0;
  auto chunk = [&](int i) { return rows + (place_of(row * row_chunks) ^ (block * block_chunks + i)); };
  if constexpr (Format::bits == 8) {
    unsigned swapped = row / 4;  // Rows that are four apart share their banks, so they read in opposite orders.
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      auto* words = reinterpret_cast<const unsigned*>(chunk(i)) + turn / 2;
      unsigned own = permute(words[2 * swapped], words[2 - 2 * swapped], (0x5410 + turn % 2 * 0x2222) ^ swapped * 0x4444);
      pairs[2 * i] = Format::spread(own, 0), pairs[2 * i + 1] = Format::spread(own, 1);
      marks |= Format::nan_marks(own);
    }
  } else {
    auto [x, y, z, w] = *chunk(0);
    unsigned words[] = {x, y, z, w}, choice = 0x40 + 0x11 * turn;
    unsigned own = permute(permute(x, y, choice), permute(z, w, choice), 0x5410);
#pragma unroll
    for (int i = 0; i < 4; ++i) pairs[i] = PRETILED ? spread_any_pair(words[i], turn) : Format::spread(own, i);
  }
  return marks;
}

// One block of a lane's upper and lower row in each patch, in BF16.
using Decoded = Pair[2 * warp_patches][4];

template <bool Usual>
__device__ __forceinline__ void scale_all(Decoded& w, const unsigned (&scales)[2 * warp_patches]) {
#pragma unroll
  for (int i = 0; i < 8 * warp_patches; ++i) w[i / 4][i % 4] = scaled<Format, Usual>(w[i / 4][i % 4], scales[i / 4]);
}

__device__ __forceinline__ void decode_block(Decoded& w, const Patches& patches, int block) {
  unsigned scales[2 * warp_patches], marks = 0;
#pragma unroll
  for (int i = 0; i < 2 * warp_patches; ++i) {
    const Patch& patch = patches[i / 2];
    marks |= spread_own(w[i], patch.codes + i % 2 * 8 * row_chunks, block);
    marks |= scales[i] = patch.scales[i % 2 * 8 + threadIdx.x % 32 / 4][block];
  }
  __all_sync(~0u, is_usual(marks)) ? scale_all<true>(w, scales) : scale_all<false>(w, scales);
}

// Like `multiply` of hopper_ptx.cuh, with the 64 x 16 operand in registers: half a block of each warp's patch P.
template <int P>
__device__ __forceinline__ void multiply_half(const Decoded& w, int half, u64 a, bool adds) {
  constexpr int first = 100 + P * TILE_M / 2;
  const Pair *upper = w[2 * P] + 2 * half, *lower = w[2 * P + 1] + 2 * half;
  asm volatile("{.reg .pred adds; setp.ne.b32 adds, %5, 0;"
               " wgmma.mma_async.sync.aligned.m64n%6k16.f32.bf16.bf16 {%7}, {%0, %1, %2, %3}, %4, adds, 1, 1, 0;}"
               ::"r"(upper[0]), "r"(lower[0]), "r"(upper[1]), "r"(lower[1]), "l"(a), "r"(int(adds)), "n"(TILE_M),
               "C"(Names<first, first + TILE_M / 2 - 1>::text) : "memory");
  if constexpr (P + 1 < warp_patches) multiply_half<P + 1>(w, half, a, adds);
}

// Starts a block's products, and waits for those of the block before it.
__device__ __forceinline__ void multiply_block(const Decoded& w, u32 step, int block) {
  begin_products();
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    u64 a = describe<128, 16>(Ring::stage(step), block / 2 * box_bytes + block % 2 * 64 + half * 32);
    multiply_half<0>(w, half, a, step || block || half);
  }
  end_products();
  wait_for_products<1>();
}

extern "C" __global__ void __launch_bounds__(threads, 1)
hopper(Output* __restrict__ c, const __grid_constant__ TensorMap a, const Chunk* __restrict__ codes,
       const byte* __restrict__ scales, const Patch* __restrict__ tiled, int m, int n, int k, int whole_jobs) {
  // The shuffle tells the compiler that the whole warp has one value, which keeps addresses in uniform registers.
  u32 lane = threadIdx.x % 32, warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
  Job job(m, n, k, whole_jobs);
  Weights weights(codes, scales, tiled, n, k, job.left + warp * WARP_N, job.first_step, lane);
  auto* w_stages = reinterpret_cast<StageOfW*>(memory + weights_at);
  auto load_w = [&](int step) {
    if (step < job.steps) weights.load(w_stages[u32(step) % STAGES][warp], step, place_of(lane));
    end_copy_group();
  };
  auto load_a = [&](int step) {
    if (warp > 0 || step >= job.steps) return;
    Ring::wait_until_empty(step);
    if (!is_elected()) return;
    barrier_expect(Ring::full(step), 2 * box_bytes);
    for (int box = 0; box < 2; ++box)
      load_box<1>(Ring::stage(step) + box * box_bytes, a, job.top, 128 * (job.first_step + step) + 64 * box, Ring::full(step), 0);
  };

#pragma unroll 1
  for (int step = 0; step < STAGES - 1; ++step) load_w(step);
  if (threadIdx.x < STAGES) barrier_init(Ring::full(threadIdx.x), 1), barrier_init(Ring::empty(threadIdx.x), bands);
  publish_writes();
  __syncthreads();
#pragma unroll 1
  for (int step = 0; step < STAGES - 1; ++step) load_a(step);

  declare_sums();
#pragma unroll 1
  for (int step = 0; step < job.steps; ++step) {
    wait_for_copy_groups<STAGES - 2>();
    __syncwarp();  // This step's patches have come, and the last step's are free.
#pragma unroll
    for (int block = 0; block < 4; ++block) {
      Decoded w;
      decode_block(w, w_stages[u32(step) % STAGES][warp], block);
      if (block == 0) Ring::wait_until_full(step);
      multiply_block(w, step, block);
      if (block == 0 && step > 0 && lane == 0) barrier_arrive(Ring::empty(step - 1));
      if (block == 0) load_w(step + STAGES - 1);
      if (block == 1) load_a(step + STAGES - 1);  // By now the other warps have most likely freed its stage.
    }
  }
  wait_for_products<0>();

  Sums sums;
  read_sums<sizeof sums / sizeof(float)>(&sums[0][0][0]);
  store_tile(c, m, n, job, job.left, sums, *reinterpret_cast<PartialSums*>(memory));
}
