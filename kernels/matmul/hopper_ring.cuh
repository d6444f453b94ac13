// A ring of stages in shared memory, which the copy engine fills and the tensor cores empty.
#pragma once
#include "hopper_ptx.cuh"

extern __shared__ __align__(1024) char memory[];
__device__ inline u32 shared(int offset) { return u32(__cvta_generic_to_shared(memory)) + offset; }

// Each stage has two barriers. A position counts the stages since the start, round and round.
template <int Stages, int StageBytes, int BarriersAt>
struct StageRing {
  static constexpr int barriers_end = BarriersAt + 16 * Stages;

  __device__ static u32 stage(u32 position) { return shared(position % Stages * StageBytes); }
  __device__ static u32 full(u32 position) { return shared(BarriersAt + position % Stages * 16); }
  __device__ static u32 empty(u32 position) { return full(position) + 8; }
  __device__ static void wait_until_full(u32 position) { barrier_wait(full(position), position / Stages % 2); }
  __device__ static void wait_until_empty(u32 position) { barrier_wait(empty(position), 1 - position / Stages % 2); }
};
