// How the Hopper kernel divides its work and its shared memory.
#pragma once
#define ON_DEVICE __device__
#include "hopper_ptx.cuh"
#include "order.h"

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

// With SPLIT_K, each share adds up a run of a warp's fragments. The warp's inbox has that run of every share.
constexpr int run = (fragments - 1) / SPLIT_K + 1, fragment_bytes = 512, inbox_bytes = SPLIT_K * run * fragment_bytes;
constexpr int inboxes = SPLIT_K == 1 ? 0 : HOPPER_M < 64 ? HOPPER_M / 16 : 4 * warpgroups;

// Shared memory, as spec.yaml sizes it. A position counts the stages since the start, round and round.
extern __shared__ __align__(1024) char memory[];
constexpr int stage_bytes = A::bytes + B::bytes, pieces_at = STAGES * stage_bytes;
constexpr int inboxes_at = pieces_at + 4 * warpgroups * STORE_BUFFERS * piece_bytes;
constexpr int barriers_at = inboxes_at + inboxes * inbox_bytes;

__device__ inline u32 shared(int offset) { return u32(__cvta_generic_to_shared(memory)) + offset; }
__device__ inline u32 stage(u32 position) { return shared(position % STAGES * stage_bytes); }
__device__ inline u32 full(u32 position) { return shared(barriers_at + position % STAGES * 16); }
__device__ inline u32 empty(u32 position) { return full(position) + 8; }
__device__ inline u32 delivered(u32 warp) { return shared(barriers_at + STAGES * 16 + warp * 8); }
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
    u32 shares = ATOMIC_SPLIT ? gridDim.y : SPLIT_K, own = ATOMIC_SPLIT ? blockIdx.y : share;
    first_step = all_steps * own / shares, steps = all_steps * (own + 1) / shares - first_step;
  }

  __device__ bool has(u32 tile) const { return tile < rows * columns; }
  __device__ int rank_of(int down, int across, int share) const { return down + across * CLUSTER_M + share * team; }

  // The first element of this block's tile.
  __device__ Place corner(u32 tile) const {
    Place place = place_of(tile, rows, columns);
    return {int(place.row * CLUSTER_M + down) * HOPPER_M, int(place.column * CLUSTER_N + across) * HOPPER_N};
  }
};
