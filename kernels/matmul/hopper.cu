// C = A * B on Hopper. One producer thread has the copy engine fill a ring of STAGES stages, each 64 deep
// in k, and consumer warpgroups multiply them on the tensor cores. The blocks are persistent.
// The copy engine needs rows that start on 16 bytes. Without TMA_LOAD, the producer's warpgroup copies any rows.
//
// A cluster is CLUSTER_M x CLUSTER_N blocks with neighbouring tiles, which load each shared part of A and B
// once between them, times SPLIT_K such teams, which take a share of k each and add up at the end.
// With ATOMIC_SPLIT, the rows of the grid share k instead, and add to a C that `clear` has set to zero.
#include "hopper_store.cuh"
#include "hopper_unaligned.cuh"
#include "overlap.cuh"

#if TMA_LOAD
using Matrix = TensorMap;
#else
using Matrix = const unsigned short*;
#endif

__device__ __forceinline__ void produce(const Work& work, const TensorMap& a, const TensorMap& b) {
  int same_row = 0, same_column = 0;
  for (int i = 0; i < CLUSTER_N; ++i) same_row |= 1 << work.rank_of(work.down, i, work.share);
  for (int i = 0; i < CLUSTER_M; ++i) same_column |= 1 << work.rank_of(i, work.across, work.share);
  u32 position = 0;
#pragma unroll 1
  for (u32 tile = work.first_tile; work.has(tile); tile += work.stride) {
    Place corner = work.corner(tile);
    // The consumers' stores follow from these loads, so one wait serves both. For ATOMIC_SPLIT, see `clear`.
    if (!ATOMIC_SPLIT && tile == work.first_tile) wait_for_last_kernel();
#pragma unroll 1
    for (u32 step = work.first_step; step < work.first_step + work.steps; ++step, ++position) {
      barrier_wait(empty(position), !lap(position));
      barrier_expect(full(position), stage_bytes);
      A::load(stage(position), a, corner.row, step, work.across, full(position), same_row);
      B::load(stage(position) + A::bytes, b, corner.column, step, work.down, full(position), same_column);
    }
  }
  // The block must outlast the team's last messages to its barriers, which its own loads precede too.
  if constexpr (team > 1)
    for (int i = 0; i < STAGES; ++i, ++position) barrier_wait(empty(position), !lap(position));
}

// Every producer of the team may write to a stage, so each of them is told that this warp is done with it.
__device__ inline void release(const Work& work, u32 position) {
  int lane = threadIdx.x % 32;
  if (lane >= team) return;
  if constexpr (team == 1) barrier_arrive(empty(position));
  else barrier_arrive(empty(position), work.share * team + lane);
}

// Starts the products of one tile. Those of the last stage are still under way at the end.
__device__ __forceinline__ void multiply_tile(const Work& work, u32 position, int first_row) {
#pragma unroll 1
  for (u32 step = 0; step < work.steps; ++step, ++position) {
    u32 a = stage(position) + 2 * depth * first_row, b = stage(position) + A::bytes;
    barrier_wait(full(position), lap(position));
    begin_products();
#pragma unroll
    for (int part = 0; part < depth / 16; ++part) {
      u64 right = B::described(b, 0, part);
      multiply<HOPPER_N, 0, TRANSPOSE_A, !TRANSPOSE_B>(A::described(a, 0, part), right, step || part);
      if constexpr (bands == 2)
        multiply<HOPPER_N, HOPPER_N / 2, TRANSPOSE_A, !TRANSPOSE_B>(A::described(a, 64, part), right, step || part);
    }
    end_products();
    wait_for_products<1>();
    if (step) release(work, position - 1);
  }
}

__device__ __forceinline__ void consume(const Work& work, u32 warp, void* c, const Matrix& c_map, int m, int n) {
  constexpr int turns = warpgroups / sharers;
  u32 warpgroup = warp / 4;
  int first_row = warpgroup % sharers * bands * 64, first_turn = warpgroup / sharers;
  u32 position = first_turn * work.steps, sent = 0;
  declare_sums();
  for (u32 tile = work.first_tile + first_turn * work.stride; work.has(tile); tile += turns * work.stride) {
    Output out{c, m, n, work.corner(tile)};
    out.corner.row = warp % 4 * 16 < HOPPER_M ? out.corner.row + first_row + warp % 4 * 16 : m;
    if (turns == 2 && tile != work.first_tile) pair_sync(1 + warpgroup);
    multiply_tile(work, position, first_row);
    if (turns == 2 && work.has(tile + work.stride)) pair_arrive(2 - warpgroup);
    if (ATOMIC_SPLIT) wait_for_last_kernel();  // That is `clear`.
    wait_for_products<0>();
    release(work, position + work.steps - 1);
    position += turns * work.steps;

    float4 sums[fragments];
    read_sums<4 * fragments>(&sums[0].x);
    if constexpr (SPLIT_K > 1) {
      return add_shares(work, out, sums, warp);
    } else if constexpr (STORE_BUFFERS > 0) {
      store_by_copy_engine<STORE_BUFFERS>(out, c_map, sums, warp, sent);
    } else {
#pragma unroll
      for (int fragment = 0; fragment < fragments; ++fragment) out.store(fragment, sums[fragment]);
    }
  }
  if (STORE_BUFFERS > 0) wait_for_stores<0>();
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

extern "C" __global__ __launch_bounds__(128 * (warpgroups + 1), 1) void hopper(
    const __grid_constant__ Matrix a, const __grid_constant__ Matrix b, const __grid_constant__ Matrix c_map,
    void* c, int m, int n, int k) {
  // Three warpgroups start with 168 registers a thread. The producer gives up most of its own.
  constexpr bool trades_registers = TMA_LOAD && warpgroups == 2 && 4 * fragments > 128;
  constexpr int producer = 4 * warpgroups;
  // The shuffle tells the compiler that the whole warp has one value, which keeps addresses in uniform registers.
  u32 warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
  let_next_kernel_start();
#if TMA_LOAD
  if (warp == producer && is_elected()) {
    prefetch(a), prefetch(b);
    if (STORE_BUFFERS > 0) prefetch(c_map);
  }
#endif
  if (threadIdx.x < STAGES) {
    barrier_init(full(threadIdx.x), TMA_LOAD ? 1 : 128);
    barrier_init(empty(threadIdx.x), 4 * sharers * team);
  }
  if (int(threadIdx.x) < inboxes) barrier_init(delivered(threadIdx.x), 1);
  if (warp == 0) asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  Work work(m, n, k);
  __syncthreads();
  if (team * SPLIT_K > 1) cluster_sync();

  if (warp >= producer) {
    if (trades_registers) asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
#if TMA_LOAD
    if (warp == producer && is_elected()) produce(work, a, b);
#else
    produce(work, a, b, m, n, k);
#endif
  } else {
    if (trades_registers) asm volatile("setmaxnreg.inc.sync.aligned.u32 240;");
    consume(work, warp, c, c_map, m, n);
  }
}
