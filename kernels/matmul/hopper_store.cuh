// The ways in which the Hopper kernel's sums reach C.
#pragma once
#include "hopper_work.cuh"

// So far below and to the right of `place`, as wgmma sees the tile.
__device__ inline Place moved(Place place, int below, int right) {
  return {place.row + (SWAP ? right : below), place.column + (SWAP ? below : right)};
}

// Where a warp's sums go. `corner` is the first element of its first fragment.
struct Output {
  void* c;
  int m, n;
  Place corner;
  u32 used_in_band;  // Fragments.

  __device__ static Place offset(int fragment, int below = 0) {
    return moved({}, fragment / fragments_in_band * 64 + below, fragment % fragments_in_band * 8);
  }

  __device__ bool is_needed() const { return corner.row < m && corner.column < n; }

  __device__ bool has(u32 fragment) const {
    return fragment % fragments_in_band < LEAST_WIDTH / 8 || fragment % fragments_in_band < used_in_band;
  }

  __device__ Place of(int fragment) const { return {corner.row + offset(fragment).row, corner.column + offset(fragment).column}; }

  __device__ void store(int fragment, float4 sums) const {
    if (has(fragment)) put(offset(fragment), sums.x, sums.y), put(offset(fragment, 8), sums.z, sums.w);
  }

  // `at` counts from this thread's first element, so that it is a constant.
  __device__ void put(Place at, float x, float y) const {
    Place own = moved(corner, threadIdx.x % 32 / 4, threadIdx.x % 4 * 2);
    auto is_inside = [&](Place at) { return at.row < m - own.row && at.column < n - own.column; };
    char* to = static_cast<char*>(c) + (size_t(own.row) * n + own.column) * output_bytes;
    to += (size_t(at.row) * u32(n) + at.column) * output_bytes;
    if constexpr (ATOMIC_SPLIT && !SWAP) {
      if (is_inside(at)) add_two(reinterpret_cast<float*>(to), x, y);
    } else if constexpr (C_MULTIPLE == 2 && !SWAP) {
      if (is_inside(at)) store_two(to, 0, x, y);
    } else {
      if (is_inside(at)) store_one(to, 0, x);
      if (is_inside(moved(at, 0, 1))) store_one(to, SWAP ? u32(n) : 1, y);
    }
  }
};

// A warp that lies below the tile gets a corner outside of C.
__device__ inline Output output_of(const Work& work, const Job& job, u32 warp, void* c, int m, int n) {
  int top = warp / 4 % sharers * bands * 64 + warp % 4 * 16;
  return {c, m, n, height % 64 == 0 || top < height ? moved(job.corner, top, 0) : Place{m, n}, work.used_width / 8};
}

// Lays the `i`th fragment of a piece into `buffer`, as the copy engine expects it.
__device__ __forceinline__ void lay_out(int buffer, int i, float4 sums) {
  int lane = threadIdx.x % 32;
  auto offset = [&](Place place) {
    return buffer + swizzled<piece_swizzle>(place.row * piece_row_bytes + place.column * output_bytes);
  };
  if constexpr (output_bytes == 2) {
    Place row = SWAP ? Place{8 * i + lane % 8, lane & 8} : Place{lane % 16, 8 * i};
    write_fragment<SWAP>(shared(offset(row)), narrow(sums.x, sums.y), narrow(sums.z, sums.w));
  } else {
    auto put = [&](int below, float x, float y) {
      Place place = moved({}, below, 8 * i + lane % 4 * 2);
      if constexpr (SWAP) store_one(memory + offset(place), 0, x), store_one(memory + offset(moved(place, 0, 1)), 0, y);
      else store_two(memory + offset(place), 0, x, y);
    };
    put(lane / 4, sums.x, sums.y), put(lane / 4 + 8, sums.z, sums.w);
  }
}

// `next_buffer` is given a piece's number, and gives the offset of shared memory that is free for it.
template <typename Map, typename NextBuffer>
__device__ __forceinline__ void store_by_copy_engine(const Output& out, const Map& map, const float4* sums,
                                                     NextBuffer next_buffer) {
  if (height % 64 && !out.is_needed()) return;
  auto send_piece = [&](int buffer, int first) {
    publish_writes();
    __syncwarp();
    if (threadIdx.x % 32 == 0) store_box<ATOMIC_SPLIT>(map, out.of(first).row, out.of(first).column, shared(buffer));
  };
#pragma unroll
  for (int first = 0; first < fragments; first += fragments_in_piece) {
    if (!out.has(first + fragments_in_piece - 1)) continue;
    int buffer = next_buffer(first / fragments_in_piece);
#pragma unroll
    for (int i = 0; i < fragments_in_piece; ++i) lay_out(buffer, i, sums[first + i]);
    send_piece(buffer, first);
  }
  // A narrowed tile may end within a piece. Its last piece then moves in, over the one before.
  if (!narrows || out.used_in_band % fragments_in_piece == 0) return;
#pragma unroll
  for (int band = 0; band < bands; ++band) {
    int band_begin = band * fragments_in_band, band_end = band_begin + fragments_in_band;
    int first = band_begin + out.used_in_band - fragments_in_piece;
    int buffer = next_buffer(band_end / fragments_in_piece - 1);
#pragma unroll
    for (int fragment = band_begin + LEAST_WIDTH / 8 - fragments_in_piece; fragment < band_end - 1; ++fragment)
      if (u32(fragment - first) < fragments_in_piece) lay_out(buffer, fragment - first, sums[fragment]);
    send_piece(buffer, first);
  }
}

// `sent` counts this warp's pieces, which take its buffers in turn.
template <int Buffers, typename Map>
__device__ __forceinline__ void store_tile(const Output& out, const Map& map, const float4* sums, u32 warp, u32& sent) {
  if constexpr (Buffers > 0) {
    store_by_copy_engine(out, map, sums, [&](int) {
      if (threadIdx.x % 32 == 0) wait_for_stores<Buffers - 1>();
      __syncwarp();
      return pieces_at + (warp * Buffers + sent++ % Buffers) * piece_bytes;
    });
  } else {
#pragma unroll
    for (int fragment = 0; fragment < fragments; ++fragment) out.store(fragment, sums[fragment]);
  }
}

// After a block's last job its ring is free, and has room for every piece at once.
template <typename Map>
__device__ __forceinline__ void store_through_ring(const Output& out, const Map& map, const float4* sums, u32 warp) {
  warpgroups_sync<sharers>(1);
  store_by_copy_engine(out, map, sums, [&](int piece) { return (warp * pieces + piece) * piece_bytes; });
}

__device__ inline float4 plus(float4 a, float4 b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }

// A share is a block's last job. Each warp sends its sums to the same warp of the blocks that add them up, in
// a fixed order. No block reads another's memory, so one may end as soon as its own inboxes are full.
__device__ __forceinline__ void add_shares(const Work& work, const Output& out, const float4* sums, u32 warp) {
  int lane = threadIdx.x % 32;
  if (team == 1) wait_for_cluster();
  if constexpr (REUSE_RING) {
    if (lane < SPLIT_K) barrier_arrive(vacated(), work.rank_of(work.down, work.across, lane));
    barrier_wait(vacated(), 0);
  }
  if (!out.is_needed()) return;
  auto slot = [&](int share, int i) { return inboxes_at + warp * inbox_bytes + (share * run + i) * fragment_bytes + lane * 16; };
#pragma unroll
  for (int fragment = 0; fragment < fragments; ++fragment) {
    int to = slot(work.share, fragment % run), adder = fragment / run;
    float4 part = sums[fragment];
    if (adder != work.share) send(part, shared(to), delivered(warp), work.rank_of(work.down, work.across, adder));
    else write(shared(to), part);
  }

  int first = work.share * run, count = min(run, fragments - first);
  if (count <= 0) return;
  if (is_elected()) barrier_expect(delivered(warp), (SPLIT_K - 1) * count * fragment_bytes);
  barrier_wait(delivered(warp), 0);
#pragma unroll
  for (int i = 0; i < run; ++i) {
    float4 total = {};
#pragma unroll
    for (int share = 0; share < SPLIT_K; ++share) total = plus(total, *reinterpret_cast<float4*>(memory + slot(share, i)));
    if (i < count) out.store(first + i, total);
  }
}

// The workspace has every fragment of every block, as the threads hold it. A block leaves at most one job there.
__device__ inline u32 in_workspace(u32 share, u32 block, u32 warp, u32 fragment) {
  return (((share * gridDim.x + block) * 4 * sharers + warp) * fragments + fragment) * 32 + threadIdx.x % 32;
}

__device__ __forceinline__ void leave_share(const Output& out, const float4* sums, float4* workspace, u32 warp) {
  if (!out.is_needed()) return;
  float4* own = workspace + in_workspace(blockIdx.y, blockIdx.x, warp, 0);
#pragma unroll
  for (int fragment = 0; fragment < fragments; ++fragment)
    if (out.has(fragment)) own[32 * fragment] = sums[fragment];
}

__device__ inline float4 total_of_shares(const float4* workspace, int shares, u32 warp, u32 fragment) {
  constexpr int in_flight = 8;
  float4 total = {};
  for (int first = 0; first < shares; first += in_flight) {
    float4 parts[in_flight];
#pragma unroll
    for (int i = 0; i < in_flight; ++i)
      parts[i] = first + i < shares ? workspace[in_workspace(first + i, blockIdx.x, warp, fragment)] : float4{};
    for (float4 part : parts) total = plus(total, part);
  }
  return total;
}

// With STREAM_K, a flag for each warp follows the sums. Nothing clears the workspace, so a flag is raised only while
// it has one chosen value of its 2^64, and the warp that has waited for it takes that value away.
constexpr u64 raised = 0x9e3779b97f4a7c15;

__device__ inline u64* flag_of(float4* workspace, u32 block, u32 warp) {
  return reinterpret_cast<u64*>(workspace + gridDim.x * 4 * sharers * fragments * 32) + block * 4 * sharers + warp;
}

__device__ __forceinline__ void hand_over(const Output& out, const float4* sums, float4* workspace, u32 warp) {
  leave_share(out, sums, workspace, warp);
  __syncwarp();
  if (threadIdx.x % 32 == 0) store_releasing(flag_of(workspace, blockIdx.x, warp), raised);
}

// Goes on from the sums of the team before, so the result has the same bits as that of a whole tile.
// That team started earlier, and has waited for no other before it handed over.
__device__ __forceinline__ void take_over(const Job& job, const Output& out, float4* workspace, u32 warp) {
  float4 sums[fragments] = {};
  if (job.first_step) {
    u64* flag = flag_of(workspace, blockIdx.x - team, warp);
    while (load_acquiring(flag) != raised) {}
    __syncwarp();
    if (threadIdx.x % 32 == 0) *flag = 0;
    const float4* left = workspace + in_workspace(0, blockIdx.x - team, warp, 0);
#pragma unroll
    for (int fragment = 0; fragment < fragments; ++fragment)
      if (out.has(fragment)) sums[fragment] = __ldcg(left + 32 * fragment);
  }
  write_sums<4 * fragments>(&sums[0].x);
  begin_products();
}
