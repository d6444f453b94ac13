// C = A * B on Hopper. One producer thread has the copy engine fill a ring of STAGES stages, each 64 deep
// in k, and consumer warpgroups multiply them on the tensor cores. The blocks are persistent.
//
// A cluster is CLUSTER_M x CLUSTER_N blocks with neighbouring tiles, which load each shared part of A and B
// once between them, times SPLIT_K such teams, which take a share of k each and add up at the end.
#define ON_DEVICE __device__
#include "hopper.cuh"
#include "order.h"
#include "overlap.cuh"

enum Consumers {
  single,       // One warpgroup.
  cooperative,  // Two, with half the rows of a tile each.
  pingpong,     // Two that take tiles in turn, so that one stores while the other multiplies.
};

constexpr int depth = 64;
constexpr int warpgroups = CONSUMERS == single ? 1 : 2;
constexpr int sharers = CONSUMERS == cooperative ? 2 : 1;  // Warpgroups that work on one tile.
// A wgmma has 64 rows. In a lower tile, it reads on into whatever follows A, and those rows are not stored.
constexpr int bands = (HOPPER_M / sharers + 63) / 64;
constexpr int team = CLUSTER_M * CLUSTER_N;

// A fragment is 16 x 8 of C, in one warp. A thread has two neighbours in a row, and two more 8 rows below.
constexpr int fragments_in_band = HOPPER_N / 8, fragments = bands * fragments_in_band;

// The longest row, of up to 128 bytes, into which so many bytes can be cut.
__host__ __device__ constexpr int row_bytes_for(int bytes) { return bytes % 128 == 0 ? 128 : bytes % 64 == 0 ? 64 : 32; }

// One stage of A or B: `Width` along m or n. Each of `Loaders` blocks loads a slice for them all.
template <int Width, bool Across, int Loaders>
struct Operand {
  static constexpr int bytes = 2 * Width * depth;
  static constexpr int row_bytes = Across ? row_bytes_for(2 * Width) : 2 * depth;
  static constexpr int panel_bytes = Across ? depth * row_bytes : bytes;
  static constexpr int slice_rows = (Across ? depth : Width) / Loaders;

  __device__ static void load(u32 to, const TensorMap& map, int first, int step, int loader, u32 full, int mask) {
    int skipped = loader * slice_rows;
    to += skipped * row_bytes;
#pragma unroll
    for (int panel = 0; panel < bytes / panel_bytes; ++panel, to += panel_bytes) {
      if constexpr (Across) load_box<Loaders>(to, map, step * depth + skipped, first + panel * row_bytes / 2, full, mask);
      else load_box<Loaders>(to, map, first + skipped, step * depth, full, mask);
    }
  }

  // For wgmma: the `part`th 16 along k, from `first` on along m or n.
  __device__ static u64 described(u32 address, int first, int part) {
    return describe<row_bytes, Across ? panel_bytes : 16>(address, 2 * depth * first + part * (Across ? 16 * row_bytes : 32));
  }
};
using A = Operand<HOPPER_M, TRANSPOSE_A, CLUSTER_N>;
using B = Operand<HOPPER_N, !TRANSPOSE_B, CLUSTER_M>;

// A warp hands C to the copy engine in pieces of 16 rows.
constexpr int piece_row_bytes = row_bytes_for(HOPPER_N * output_bytes), piece_bytes = 16 * piece_row_bytes;
constexpr int fragments_in_piece = piece_row_bytes / output_bytes / 8;

// Shared memory, as spec.yaml sizes it. A position counts the stages since the start, round and round.
extern __shared__ __align__(1024) char memory[];
constexpr int stage_bytes = A::bytes + B::bytes, pieces_at = STAGES * stage_bytes;
constexpr int barriers_at = pieces_at + 4 * warpgroups * STORE_BUFFERS * piece_bytes;

__device__ inline u32 shared(int offset) { return u32(__cvta_generic_to_shared(memory)) + offset; }
__device__ inline u32 stage(u32 position) { return shared(position % STAGES * stage_bytes); }
__device__ inline u32 full(u32 position) { return shared(barriers_at + position % STAGES * 16); }
__device__ inline u32 empty(u32 position) { return full(position) + 8; }
__device__ inline u32 lap(u32 position) { return position / STAGES % 2; }

// This block's part of the work. Its team's tiles are numbered from `first_tile`, `stride` apart.
struct Work {
  u32 down, across, share;  // Its place in the cluster.
  u32 rows, columns, first_tile, stride, first_step, steps;

  __device__ Work(u32 m, u32 n, u32 k) {
    u32 rank = blockIdx.x % (team * SPLIT_K), all_steps = (k - 1) / depth + 1;
    down = rank % CLUSTER_M, across = rank / CLUSTER_M % CLUSTER_N, share = rank / team;
    rows = (m - 1) / (HOPPER_M * CLUSTER_M) + 1, columns = (n - 1) / (HOPPER_N * CLUSTER_N) + 1;
    first_tile = blockIdx.x / (team * SPLIT_K), stride = gridDim.x / (team * SPLIT_K);
    first_step = all_steps * share / SPLIT_K, steps = all_steps * (share + 1) / SPLIT_K - first_step;
  }

  __device__ bool has(u32 tile) const { return tile < rows * columns; }
  __device__ int rank_of(int down, int across, int share) const { return down + across * CLUSTER_M + share * team; }

  // The first element of this block's tile.
  __device__ Place corner(u32 tile) const {
    Place place = place_of(tile, rows, columns);
    return {int(place.row * CLUSTER_M + down) * HOPPER_M, int(place.column * CLUSTER_N + across) * HOPPER_N};
  }
};

__device__ __forceinline__ void produce(const Work& work, const TensorMap& a, const TensorMap& b) {
  int same_row = 0, same_column = 0;
  for (int i = 0; i < CLUSTER_N; ++i) same_row |= 1 << work.rank_of(work.down, i, work.share);
  for (int i = 0; i < CLUSTER_M; ++i) same_column |= 1 << work.rank_of(i, work.across, work.share);
  u32 position = 0;
#pragma unroll 1
  for (u32 tile = work.first_tile; work.has(tile); tile += work.stride) {
    Place corner = work.corner(tile);
    // The consumers' stores follow from these loads, so they need no wait of their own.
    if (tile == work.first_tile) wait_for_last_kernel();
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

// Where a warp's sums go. `corner` is the first element of its first fragment.
struct Output {
  void* c;
  int m, n;
  Place corner;

  __device__ Place of(int fragment) const {
    return {corner.row + fragment / fragments_in_band * 64, corner.column + fragment % fragments_in_band * 8};
  }

  __device__ void store(int fragment, float4 sums) const {
    int row = of(fragment).row + threadIdx.x % 32 / 4, column = of(fragment).column + threadIdx.x % 4 * 2;
    if (column < n && row < m) store_two(c, size_t(row) * n + column, sums.x, sums.y);
    if (column < n && row + 8 < m) store_two(c, size_t(row + 8) * n + column, sums.z, sums.w);
  }
};

// `sent` counts this warp's pieces, which take its STORE_BUFFERS buffers in turn.
template <int Buffers>
__device__ __forceinline__ void store_by_copy_engine(const Output& out, const TensorMap& map, const float4* sums,
                                                     u32 warp, u32& sent) {
  int lane = threadIdx.x % 32;
#pragma unroll
  for (int first = 0; first < fragments; first += fragments_in_piece, ++sent) {
    int buffer = pieces_at + (warp * Buffers + sent % Buffers) * piece_bytes;
    if (lane == 0) wait_for_stores<Buffers - 1>();
    __syncwarp();
#pragma unroll
    for (int i = 0; i < fragments_in_piece; ++i) {
      u32 at = swizzled<piece_row_bytes>(lane / 4 * piece_row_bytes + (8 * i + lane % 4 * 2) * output_bytes);
      store_two(memory + buffer + at, 0, sums[first + i].x, sums[first + i].y);
      store_two(memory + buffer + at + piece_bytes / 2, 0, sums[first + i].z, sums[first + i].w);
    }
    show_writes_to_copy_engine();
    __syncwarp();
    if (lane == 0) store_box(map, out.of(first).row, out.of(first).column, shared(buffer));
  }
}

// With SPLIT_K a block has one tile, so the ring is free by now. Every block puts its sums there, and then
// adds up and stores its own run of the fragments. The order of the additions is fixed.
__device__ __forceinline__ void add_shares(const Work& work, const Output& out, const float4* sums) {
  auto slot = [](int fragment) { return 16 * (fragment * 128 * warpgroups + int(threadIdx.x)); };
  bool inside = out.corner.row < out.m;
  if constexpr (warpgroups == 2) pair_sync(1);
  else asm volatile("bar.sync 1, 128;" ::: "memory");
#pragma unroll
  for (int fragment = 0; fragment < fragments; ++fragment)
    if (inside) *reinterpret_cast<float4*>(memory + slot(fragment)) = sums[fragment];
  cluster_sync<true>();
  if (!inside) return;

  constexpr int own = (fragments - 1) / SPLIT_K + 1;
  float4 totals[own] = {};
#pragma unroll
  for (int i = 0; i < own; ++i)
#pragma unroll
    for (int share = 0; share < SPLIT_K; ++share) {
      int fragment = min(int(work.share) * own + i, fragments - 1);
      float4 part = read_from(shared(slot(fragment)), work.rank_of(work.down, work.across, share));
      totals[i] = {totals[i].x + part.x, totals[i].y + part.y, totals[i].z + part.z, totals[i].w + part.w};
    }
  // Every read must have come back before the other blocks may end, even one past the edge of C.
#pragma unroll
  for (int i = 0; i < own; ++i) await(totals[i].x);
#pragma unroll
  for (int i = 0; i < own; ++i)
    if (int fragment = work.share * own + i; fragment < fragments) out.store(fragment, totals[i]);
}

__device__ __forceinline__ void consume(const Work& work, u32 warp, void* c, const TensorMap& c_map, int m, int n) {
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
    wait_for_products<0>();
    release(work, position + work.steps - 1);
    position += turns * work.steps;

    float4 sums[fragments];
    read_sums<4 * fragments>(&sums[0].x);
    if constexpr (SPLIT_K > 1) {
      return add_shares(work, out, sums);
    } else if constexpr (STORE_BUFFERS > 0) {
      store_by_copy_engine<STORE_BUFFERS>(out, c_map, sums, warp, sent);
    } else {
#pragma unroll
      for (int fragment = 0; fragment < fragments; ++fragment) out.store(fragment, sums[fragment]);
    }
  }
  if (STORE_BUFFERS > 0) wait_for_stores<0>();
}

extern "C" __global__ __launch_bounds__(128 * (warpgroups + 1), 1) void hopper(
    const __grid_constant__ TensorMap a_map, const __grid_constant__ TensorMap b_map,
    const __grid_constant__ TensorMap c_map, void* c, int m, int n, int k) {
  // Three warpgroups start with 168 registers a thread. The producer gives up most of its own.
  constexpr bool trades_registers = warpgroups == 2 && 4 * fragments > 128;
  constexpr int producer = 4 * warpgroups;
  // The shuffle tells the compiler that the whole warp has one value, which keeps addresses in uniform registers.
  u32 warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
  let_next_kernel_start();
  if (warp == producer && is_elected()) {
    prefetch(a_map), prefetch(b_map);
    if (STORE_BUFFERS > 0) prefetch(c_map);
  }
  if (threadIdx.x < STAGES) {
    barrier_init(full(threadIdx.x), 1);
    barrier_init(empty(threadIdx.x), 4 * sharers * team);
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }
  Work work(m, n, k);
  __syncthreads();
  if (team > 1) cluster_sync<false>();

  if (warp >= producer) {
    if (trades_registers) asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
    if (warp == producer && is_elected()) produce(work, a_map, b_map);
    __syncwarp();
    if (SPLIT_K > 1) cluster_sync<false>();
  } else {
    if (trades_registers) asm volatile("setmaxnreg.inc.sync.aligned.u32 240;");
    consume(work, warp, c, c_map, m, n);
  }
  // A block's shared memory must last as long as another block may read its sums.
  if (SPLIT_K > 1) cluster_sync<false>();
}
