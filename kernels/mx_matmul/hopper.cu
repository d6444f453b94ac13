// The product of mx_matmul.cu for larger m, on Hopper. It reads the same weights in the same forms.
//
// The copy engine brings A, which wgmma reads from shared memory. Each warp copies its own rows of W, and decodes a
// step of them into registers while other warps multiply.
#define INPUT bfloat16
#define OUTPUT bfloat16
#include "hopper_decode.cuh"
#include "hopper_sums.cuh"
#include "overlap.cuh"

// Shared memory, as spec.yaml sizes it. A stage of A is two boxes of 64 along k.
constexpr int box_bytes = 128 * TILE_M, weights_at = STAGES * 2 * box_bytes;
constexpr int stages_end = weights_at + W_STAGES * sizeof(StageOfW);
using Ring = StageRing<STAGES, 2 * box_bytes, (stages_end > bands * inbox_bytes ? stages_end : bands * inbox_bytes)>;
__device__ inline u32 delivered(u32 warp) { return shared(Ring::barriers_end + 8 * warp); }

// Where the tensor cores set the pace and registers allow, two warpgroups take turns on them. Each reads the codes
// of its next step during its turn, so that the other's turn is long enough for decoding them.
constexpr bool takes_turns = TILE_M >= 128 && TILE_N == 128 && WARP_N == 16;

// Like `multiply` of hopper_ptx.cuh, with the 64 x 16 operand in registers: the `part`th 16 of each warp's patch P.
template <int P>
__device__ __forceinline__ void multiply_part(const Decoded& w, int part, u64 a, bool adds) {
  constexpr int first = 100 + P * TILE_M / 2;
  const Pair *upper = w[2 * P] + 2 * part, *lower = w[2 * P + 1] + 2 * part;
  asm volatile("{.reg .pred adds; setp.ne.b32 adds, %5, 0;"
               " wgmma.mma_async.sync.aligned.m64n%6k16.f32.bf16.bf16 {%7}, {%0, %1, %2, %3}, %4, adds, 1, 1, 0;}"
               ::"r"(upper[0]), "r"(lower[0]), "r"(upper[1]), "r"(lower[1]), "l"(a), "r"(int(adds)), "n"(TILE_M),
               "C"(Names<first, first + TILE_M / 2 - 1>::text) : "memory");
  if constexpr (P + 1 < warp_patches) multiply_part<P + 1>(w, part, a, adds);
}

// Starts a step's products. `meanwhile` is given the number of each part before that one starts.
template <typename Meanwhile>
__device__ __forceinline__ void multiply_step(const Decoded& w, int step, Meanwhile meanwhile) {
#pragma unroll
  for (int part = 0; part < 8; ++part) {
    meanwhile(part);
    if (part == 0) begin_products();
    multiply_part<0>(w, part, describe<128, 16>(Ring::stage(step), part / 4 * box_bytes + part % 4 * 32), step || part);
  }
  end_products();
}

extern "C" __global__ void __launch_bounds__(threads, 1)
hopper(Output* __restrict__ c, const __grid_constant__ TensorMap a, const Chunk* __restrict__ codes,
       const byte* __restrict__ scales, const Patch* __restrict__ tiled, int m, int n, int k, int whole_jobs) {
  // The shuffle tells the compiler that the whole warp has one value, which keeps addresses in uniform registers.
  u32 lane = threadIdx.x % 32, warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
  u32 warpgroup = warp / 4;
  Job job(m, n, k, whole_jobs);
  Weights weights(codes, scales, tiled, n, k, job.left + warp * WARP_N, job.first_step, lane);
  auto patches_of = [&](u32 step) -> Patches& { return reinterpret_cast<StageOfW*>(memory + weights_at)[step % W_STAGES][warp]; };
  auto load_w = [&](int step) {
    if (step < job.steps) weights.load(patches_of(step), step, [&](int first) { return first + (place_of(first + lane) & 31); });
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

  Rows rows;
  auto wait_for_w = [] { wait_for_copy_groups<W_STAGES - 1>(), __syncwarp(); };
  auto read_w = [&](int step) {
    wait_for_w();
#pragma unroll
    for (int part = 0; part < 8; ++part) read_part(rows, patches_of(step), part);
  };

  let_next_kernel_start();
  if (is_elected()) {
    if (warp == 0) prefetch(a);
#pragma unroll 1
    for (u32 stage = warp; stage < STAGES; stage += bands) barrier_init(Ring::full(stage), 1), barrier_init(Ring::empty(stage), bands);
    barrier_init(delivered(warp), 1);
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }
  __syncthreads();
  wait_for_last_kernel();
#pragma unroll 1
  for (int step = 0; step < STAGES; ++step) {
    if (step < W_STAGES) load_w(step);
    load_a(step);
  }
  if (takes_turns) read_w(0), __syncwarp(), load_w(W_STAGES);

  declare_sums();
#pragma unroll 1
  for (int step = 0; step < job.steps; ++step) {
    if (!takes_turns) read_w(step);
    Decoded w;
    decode_step(w, rows);
    if (takes_turns) wait_for_w();
    Ring::wait_until_full(step);
    if (takes_turns && (step || warpgroup)) warpgroups_sync<2>(1 + warpgroup);
    multiply_step(w, step, [&](int part) {
      if (takes_turns) read_part(rows, patches_of(step + 1), part);
    });
    if (takes_turns && step + warpgroup < job.steps) pair_arrive(2 - warpgroup);
    __syncwarp();
    load_w(step + takes_turns + W_STAGES);
    if (step) load_a(step - 1 + STAGES);  // The other warps are most likely done with that stage.
    wait_for_products<0>();
    if (lane == 0) barrier_arrive(Ring::empty(step));
  }

  float4 sums[fragments];
  read_sums<4 * fragments>(&sums[0].x);
  if (n % 2) store_sums<false>(c, m, n, job, sums, warp, delivered(warp));
  else store_sums<true>(c, m, n, job, sums, warp, delivered(warp));
}
