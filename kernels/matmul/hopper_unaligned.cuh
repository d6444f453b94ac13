// The Hopper kernel's producer for rows that the copy engine cannot take: a whole warpgroup copies them.
#pragma once
#include "hopper_work.cuh"
#include "overlap.cuh"

// Eight 16-bit values that start anywhere, as the aligned 8-byte words that hold them.
struct Stretch {
  uint2 words[3];
  u32 skipped;  // Values in the first word that come before the stretch.

  // Reads no word that lies wholly past the first `count` values. Nothing here waits for the reads.
  __device__ void fetch(const unsigned short* matrix, size_t first, int count) {
    skipped = first % 4;
    int end = count > 0 ? skipped + min(count, 8) : 0;
#pragma unroll
    for (int i = 0; i < 3; ++i)
      words[i] = 4 * i < end ? reinterpret_cast<const uint2*>(matrix)[first / 4 + i] : uint2{};
  }

  // The first `count` values, then zeros.
  __device__ uint4 values(int count) const {
    u32 pairs[] = {words[0].x, words[0].y, words[1].x, words[1].y, words[2].x, words[2].y};
#pragma unroll
    for (int i = 0; i < 5; ++i) pairs[i] = skipped & 2 ? pairs[i + 1] : pairs[i];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      u32 kept = count > 2 * i + 1 ? ~0u : count > 2 * i ? 0xffff : 0;
      pairs[i] = __funnelshift_r(pairs[i], pairs[i + 1], 16 * skipped) & kept;
    }
    return {pairs[0], pairs[1], pairs[2], pairs[3]};
  }
};

// A thread's part of one stage of A or B, on its way through registers.
template <int Width, bool Across>
struct Carried {
  using Stage = Operand<Width, Across, 1>;
  static constexpr int row_bytes = Stage::row_bytes;
  static constexpr int in_row = (Across ? Width : depth) / 8, count = Stage::bytes / 16 / 128;
  Stretch stretches[count];
  int depth_left;

  __device__ static Place place(int i) {
    u32 number = 128 * i + threadIdx.x % 128;
    return {int(number / in_row), int(number % in_row * 8)};
  }

  __device__ Carried(const unsigned short* matrix, int width, int k, int first, int step)
      : depth_left(k - step * depth) {
    Place size = Across ? Place{k, width} : Place{width, k};
    Place corner = Across ? Place{step * depth, first} : Place{first, step * depth};
#pragma unroll
    for (int i = 0; i < count; ++i) {
      int row = corner.row + place(i).row, column = corner.column + place(i).column;
      stretches[i].fetch(matrix, size_t(row) * size.column + column, row < size.row ? size.column - column : 0);
    }
  }

  // Only past the end of k must there be zeros: what lies past m or n reaches no stored sum.
  __device__ void put(u32 to) const {
#pragma unroll
    for (int i = 0; i < count; ++i) {
      u32 byte = 2 * place(i).column, within = swizzled<row_bytes>(place(i).row * row_bytes + byte % row_bytes);
      uint4 values = stretches[i].values(Across ? 8 : depth_left - place(0).column);
      write(to + byte / row_bytes * Stage::panel_bytes + within, values);
    }
  }
};

__device__ __forceinline__ void produce(const Work& work, const unsigned short* a, const unsigned short* b,
                                        int m, int n, int k) {
  u32 position = 0;
  wait_for_last_kernel();
#pragma unroll 1
  for (u32 number = work.first; number < work.jobs; number += work.stride) {
    Job job = work.job(number);
#pragma unroll 1
    for (u32 step = job.first_step; step < job.first_step + job.steps; ++step, ++position) {
      Carried<HOPPER_M, TRANSPOSE_A> from_a(a, m, k, job.corner.row, step);
      Carried<HOPPER_N, !TRANSPOSE_B> from_b(b, n, k, job.corner.column, step);
      Ring::wait_until_empty(position);
      from_a.put(Ring::stage(position));
      from_b.put(Ring::stage(position) + A::bytes);
      publish_writes();
      barrier_arrive(Ring::full(position));
    }
  }
}
