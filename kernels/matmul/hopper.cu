// C = A * B on Hopper. One producer thread has the copy engine fill a ring of STAGES stages, each 64 deep
// in k, and consumer warpgroups multiply them on the tensor cores. The blocks are persistent.
// The copy engine needs rows that start on 16 bytes. Without TMA_LOAD, the producer's warpgroup copies any rows.
//
// A cluster is CLUSTER_M x CLUSTER_N blocks with neighbouring tiles, which load each shared part of A and B
// once between them, times SPLIT_K such teams, which take a share of k each and add up at the end.
// With TAIL_SPLIT, they do so only in the last, partial wave, and take whole tiles before it.
// With ATOMIC_SPLIT, the rows of the grid share k instead, and add to a C that `clear` has set to zero.
// With WORKSPACE_SPLIT, they leave their sums in a workspace, for `finish` to add up.
// With STREAM_K, the teams share the steps of the last two waves evenly, and hand unfinished sums on through a workspace.
#include "hopper_store.cuh"
#include "overlap.cuh"

#if TMA_LOAD
using Matrix = TensorMap;
#else
#include "hopper_unaligned.cuh"
using Matrix = const unsigned short*;
#endif
constexpr bool stores_by_map = STORE_BUFFERS > 0 || (REUSE_RING && SPLIT_K == 1);

// The compiler would put off the divisions that give `value` until it is used.
__device__ __forceinline__ void work_out_now(int value) { asm volatile("" ::"r"(value)); }

// Starts B's first steps on their way to L2. That needs neither the barriers nor the end of the last kernel.
__device__ __forceinline__ void prefetch_steps(const Work& work, const Job& job, const TensorMap& b) {
#pragma unroll 1
  for (u32 step = job.first_step; step < job.first_step + min(job.steps, u32(PREFETCH)); ++step)
    B::boxes(job.corner.column, work.tile_n, step, work.down, [&](u32, int row, int column) { prefetch_box(b, row, column); });
}

// `job` is the first.
__device__ __forceinline__ void produce(const Work& work, Job job, const TensorMap& a, const TensorMap& b) {
  int same_row = 0, same_column = 0;
  for (int i = 0; i < CLUSTER_N; ++i) same_row |= 1 << work.rank_of(work.down, i, work.share);
  for (int i = 0; i < CLUSTER_M; ++i) same_column |= 1 << work.rank_of(i, work.across, work.share);
  u32 position = 0;
  // The consumers' stores follow from these loads, so one wait serves both. For ATOMIC_SPLIT, see `clear`.
  if (!ATOMIC_SPLIT) wait_for_last_kernel();
#pragma unroll 1
  for (u32 number = work.first; number < work.jobs;) {
#pragma unroll 1
    for (u32 step = job.first_step; step < job.first_step + job.steps; ++step, ++position) {
      u32 stage = Ring::stage(position), full = Ring::full(position);
      Ring::wait_until_empty(position);
      barrier_expect(full, 2 * depth * (work.tile_m + work.tile_n));
      B::load(stage + A::bytes, b, job.corner.column, work.tile_n, step, work.down, full, same_column);
      A::load(stage, a, job.corner.row, work.tile_m, step, work.across, full, same_row);
    }
    if ((number += work.stride) < work.jobs) job = work.job(number);
  }
  // The block must outlast the team's last messages to its barriers, which its own loads precede too.
  if constexpr (team > 1)
    for (int i = 0; i < STAGES; ++i, ++position) Ring::wait_until_empty(position);
}

// Every producer of the team may write to a stage, so each of them is told that this warp is done with it.
__device__ inline void release(const Work& work, u32 position) {
  int lane = threadIdx.x % 32;
  if (lane >= team) return;
  if constexpr (team == 1) barrier_arrive(Ring::empty(position));
  else barrier_arrive(Ring::empty(position), work.share * team + lane);
}

// Multiplies one band by the `part`th 16 along k. `a` and `b` are where the stage's operands begin for this warpgroup.
template <int Width, int Band>
__device__ __forceinline__ void multiply_band(u32 a, u32 b, int part, bool adds) {
  u64 of_a = A::described(a, SWAP ? 0 : 64 * Band, part), of_b = B::described(b, SWAP ? 64 * Band : 0, part);
  if constexpr (SWAP) multiply<Width, Band * width / 2, B::across, A::across>(of_b, of_a, adds);
  else multiply<Width, Band * width / 2, A::across, B::across>(of_a, of_b, adds);
}

// The width is part of the instruction, so each has a loop of its own. `meanwhile` runs during the last products.
template <int Width, typename Meanwhile>
__device__ __forceinline__ void multiply_job(const Work& work, const Job& job, u32 position, int top, Meanwhile meanwhile) {
  if constexpr (Width > LEAST_WIDTH)
    if (work.used_width < Width) return multiply_job<Width - 8>(work, job, position, top, meanwhile);
#pragma unroll 1
  for (u32 step = 0; step < job.steps; ++step, ++position) {
    u32 a = Ring::stage(position), b = a + A::bytes;
    (SWAP ? b : a) += 2 * depth * top;
    Ring::wait_until_full(position);
    begin_products();
#pragma unroll
    for (int part = 0; part < depth / 16; ++part) {
      multiply_band<Width, 0>(a, b, part, STREAM_K || step || part);
      if constexpr (bands == 2) multiply_band<Width, 1>(a, b, part, STREAM_K || step || part);
    }
    end_products();
    wait_for_products<1>();
    if (step) release(work, position - 1);
  }
  meanwhile();
  wait_for_products<0>();
}

__device__ __forceinline__ void consume(const Work& work, u32 warp, void* c, const Matrix& c_map, float4* workspace,
                                        int m, int n) {
  constexpr int turns = warpgroups / sharers;
  u32 warpgroup = warp / 4, first_turn = warpgroup / sharers, position = 0, sent = 0;
  int top = warpgroup % sharers * bands * 64;
  declare_sums();
  for (u32 number = work.first + first_turn * work.stride; number < work.jobs; number += turns * work.stride) {
    Job job = work.job(number);
    Output out = output_of(work, job, warp, c, m, n);
    bool is_last = number + work.stride >= work.jobs;
    if (turns == 2 && number != work.first) position += job.steps, warpgroups_sync<2>(1 + warpgroup);
    if constexpr (STREAM_K) take_over(job, out, workspace, warp);
    multiply_job<width>(work, job, position, top, [&] {
      if (turns == 2 && !is_last) pair_arrive(2 - warpgroup);
      if (ATOMIC_SPLIT) wait_for_last_kernel();  // That is `clear`.
    });
    position += job.steps;
    release(work, position - 1);

    float4 sums[fragments];
    read_sums<4 * fragments>(&sums[0].x);
    if constexpr (STREAM_K) {
      if (job.first_step + job.steps < work.all_steps) {
        hand_over(out, sums, workspace, warp);
        continue;
      }
    }
    if constexpr (WORKSPACE_SPLIT) {
      if (gridDim.y > 1) {
        leave_share(out, sums, workspace, warp);
        break;
      }
    } else if constexpr (SPLIT_K > 1) {
      if (job.is_share) {
        add_shares(work, out, sums, warp);
        break;
      }
    } else if constexpr (REUSE_RING) {
      if (is_last) {
        store_through_ring(out, c_map, sums, warp);
        break;
      }
    }
    store_tile<STORE_BUFFERS>(out, c_map, sums, warp, sent);
  }
  if (stores_by_map) wait_for_stores<0>();
}

// The threads of a warp would set up their barriers one after another, so each consumer warp takes a few.
__device__ __forceinline__ void set_up_barriers(u32 warp) {
#pragma unroll 1
  for (u32 stage = warp; stage < STAGES; stage += 4 * warpgroups)
    barrier_init(Ring::full(stage), TMA_LOAD ? 1 : 128), barrier_init(Ring::empty(stage), 4 * sharers * team);
  if (int(warp) < inboxes) barrier_init(delivered(warp), 1);
  if (REUSE_RING && SPLIT_K > 1 && warp == 0) barrier_init(vacated(), 4 * warpgroups * SPLIT_K);
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

// Those of the whole team. Shares alone do not meet before `add_shares`.
__device__ __forceinline__ void wait_for_barriers() {
  if (team > 1) wait_for_cluster();
  else warpgroups_sync<warpgroups + 1>(0);
}

#if ATOMIC_SPLIT
// `hopper` starts only once the kernel before this one is done, so it may read A and B without waiting.
extern "C" __global__ void clear(float4* c, int m, int n) {
  wait_for_last_kernel();
  let_next_kernel_start();
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < size_t(m) * n / 4; i += gridDim.x * blockDim.x)
    c[i] = {};
}
#endif

#if WORKSPACE_SPLIT
// A row of the grid takes one fragment of every warp of `hopper`.
extern "C" __global__ void finish(void* c, const float4* workspace, int m, int n, int shares) {
  let_next_kernel_start();
  Work work(m, n, 1, width);
  u32 warp = threadIdx.x / 32, fragment = blockIdx.y;
  Output out = output_of(work, work.job(work.first), warp, c, m, n);
  wait_for_last_kernel();
  if (shares > 1 && out.is_needed()) out.store(fragment, total_of_shares(workspace, shares, warp, fragment));
}
#endif

extern "C" __global__ __launch_bounds__(128 * (warpgroups + 1), 1) void hopper(
    const __grid_constant__ Matrix a, const __grid_constant__ Matrix b, const __grid_constant__ Matrix c_map,
    void* c, int m, int n, int k, int used_width
#if WORKSPACE_SPLIT || STREAM_K
    , float4* workspace) {
#else
    ) {
  float4* workspace = nullptr;
#endif
  // Three warpgroups start with 168 registers a thread, and four with 128. The producer gives up most of its own.
  constexpr int registers = warpgroups == 3 ? 160 : 240;
  constexpr bool trades_registers = TMA_LOAD && warpgroups > 1 && 4 * fragments > (warpgroups == 3 || SWAP ? 88 : 128);
  constexpr int producer = 4 * warpgroups;
  // The shuffle tells the compiler that the whole warp has one value, which keeps addresses in uniform registers.
  u32 warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
  let_next_kernel_start();
  // The producer works out its first job while the consumers set up the barriers.
  if (warp >= producer) {
    if (team * SPLIT_K > 1) arrive_in_cluster();
#if TMA_LOAD
    if (warp == producer && is_elected()) prefetch(b), prefetch(a);
    Work work(m, n, k, used_width);
    Job job = work.job(min(work.first, work.jobs - 1));
    work_out_now(job.corner.row), work_out_now(job.corner.column);
    if (PREFETCH && warp == producer && is_elected()) prefetch_steps(work, job, b);
    wait_for_barriers();
    if (trades_registers) asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
    if (warp == producer && is_elected()) produce(work, job, a, b);
#else
    wait_for_barriers();
    produce(Work(m, n, k, used_width), a, b, m, n, k);
#endif
  } else {
    if (is_elected()) set_up_barriers(warp);
    if (team * SPLIT_K > 1) arrive_in_cluster();
    wait_for_barriers();
#if TMA_LOAD
    if (stores_by_map && warp == 0 && is_elected()) prefetch(c_map);
#endif
    if (trades_registers) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(registers));
    consume(Work(m, n, k, used_width), warp, c, c_map, workspace, m, n);
  }
}
