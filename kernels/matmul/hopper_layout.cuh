// How the Hopper kernel lays out its tiles and its shared memory.
#pragma once
#include "hopper_ring.cuh"

enum Consumers {
  single,       // One warpgroup.
  cooperative,  // Two with half a tile each, or three with 64 rows each.
  pingpong,     // Two that take tiles in turn, so that one stores while the other multiplies.
};

// A wgmma is 64 high, and as wide as any multiple of 8. With SWAP it computes the transpose: its height lies along n.
constexpr int depth = 64, height = SWAP ? HOPPER_N : HOPPER_M, width = SWAP ? HOPPER_M : HOPPER_N;
constexpr int sharers = CONSUMERS != cooperative ? 1 : height > 128 && height <= 192 ? 3 : 2;  // Warpgroups that work on one tile.
constexpr int warpgroups = CONSUMERS == pingpong ? 2 : sharers;
// Where the height is no multiple of 64, wgmma reads on into whatever follows A, and those rows are not stored.
constexpr int bands = (height / sharers + 63) / 64;
constexpr int team = CLUSTER_M * CLUSTER_N;
constexpr bool grid_shares_k = ATOMIC_SPLIT || WORKSPACE_SPLIT;
// A launch may use less of the width, down to LEAST_WIDTH. Registers and shared memory are laid out for all of it.
constexpr bool narrows = LEAST_WIDTH < width;

// A fragment is 16 high and 8 wide, in one warp. A thread has two sums side by side, and two more 8 below.
constexpr int fragments_in_band = width / 8, fragments = bands * fragments_in_band;

// One stage of A or B: up to `Extent` along m or n. Each of `Loaders` blocks loads a slice for them all.
template <int Extent, bool Across, int Loaders, bool Streams = false>
struct Operand {
  static constexpr int bytes = 2 * Extent * depth;
  static constexpr int row_bytes = !Across || Extent % 64 == 0 ? 128 : Extent % 32 == 0 ? 64 : 32;
  static constexpr int panel_bytes = Across ? depth * row_bytes : bytes;
  static constexpr bool across = Across;

  // Calls `visit` with the offset in the stage, the row and the column of each box of this loader's slice.
  template <typename Visit>
  __device__ static void boxes(int first, u32 extent, int step, int loader, Visit visit) {
    int skipped = loader * ((Across ? depth : extent) / Loaders);
#pragma unroll
    for (int panel = 0; panel < bytes / panel_bytes; ++panel) {
      u32 offset = skipped * row_bytes + panel * panel_bytes;
      if constexpr (Across) visit(offset, step * depth + skipped, first + panel * row_bytes / 2);
      else visit(offset, first + skipped, step * depth);
    }
  }

  __device__ static void load(u32 to, const TensorMap& map, int first, u32 extent, int step, int loader, u32 full, int mask) {
    boxes(first, extent, step, loader, [&](u32 offset, int row, int column) {
      load_box<Loaders, Streams>(to + offset, map, row, column, full, mask);
    });
  }

  // For wgmma: the `part`th 16 along k, from `first` on along m or n.
  __device__ static u64 described(u32 address, int first, int part) {
    return describe<row_bytes, Across ? panel_bytes : 16>(address, 2 * depth * first + part * (Across ? 16 * row_bytes : 32));
  }
};
using A = Operand<HOPPER_M, TRANSPOSE_A, CLUSTER_N>;
using B = Operand<HOPPER_N, !TRANSPOSE_B, CLUSTER_M, STREAM_B>;

// A warp hands C to the copy engine in pieces of fragments that lie side by side.
constexpr int fragments_in_piece = PIECE_WIDTH / 8, pieces = fragments / fragments_in_piece;
constexpr int piece_bytes = 16 * PIECE_WIDTH * output_bytes, piece_row_bytes = (SWAP ? 16 : PIECE_WIDTH) * output_bytes;
constexpr int piece_swizzle = piece_row_bytes <= 128 && 128 % piece_row_bytes == 0 ? piece_row_bytes : 16;

// With SPLIT_K, each share adds up a run of a warp's fragments. The warp's inbox has that run of every share.
constexpr int run = (fragments - 1) / SPLIT_K + 1, fragment_bytes = 512, inbox_bytes = SPLIT_K * run * fragment_bytes;
constexpr int inboxes = SPLIT_K == 1 ? 0 : bands == 1 ? height / 16 : 4 * warpgroups;

// Shared memory, as spec.yaml sizes it: the ring, the store buffers, the inboxes, and a KiB for barriers.
constexpr int stage_bytes = A::bytes + B::bytes;
constexpr int buffers_bytes = 4 * warpgroups * STORE_BUFFERS * piece_bytes;
constexpr int beside_ring_bytes = buffers_bytes + (REUSE_RING ? 0 : inboxes * inbox_bytes);
constexpr int leaving_bytes = !REUSE_RING ? 0 : SPLIT_K > 1 ? inboxes * inbox_bytes : 4 * warpgroups * pieces * piece_bytes;
constexpr int pieces_at = STAGES * stage_bytes > leaving_bytes ? STAGES * stage_bytes : leaving_bytes;
constexpr int inboxes_at = REUSE_RING ? 0 : pieces_at + buffers_bytes;
using Ring = StageRing<STAGES, stage_bytes, pieces_at + beside_ring_bytes>;

__device__ inline u32 delivered(u32 warp) { return shared(Ring::barriers_end + warp * 8); }
__device__ inline u32 vacated() { return delivered(inboxes); }
