// The few instructions that C++ has no word for. cuda_bf16.h has some, but takes long to compile.
#pragma once

using Pair = unsigned;  // Two BF16 values, the first in the low half.

// Each hexadecimal digit of `choice` picks one of the eight bytes, or with 8 added that byte's sign.
__device__ inline unsigned permute(unsigned low, unsigned high, unsigned choice) {
  unsigned result;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(choice));
  return result;
}

__device__ inline Pair multiply(Pair a, Pair b) {
  Pair product;  // sm_80 has no plain product of BF16. Adding -0 changes nothing.
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(product) : "r"(a), "r"(b), "r"(0x80008000));
  return product;
}

__device__ inline Pair to_pair(float first, float second) {
  Pair pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

// sums (16 x 8) += a (16 x 16) * b (16 x 8), spread over a warp.
__device__ inline void mma(float (&sums)[4], Pair a0, Pair a1, Pair a2, Pair a3, Pair b0, Pair b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}

// Starts a copy from global to shared memory. If the source is not `valid`, it only writes zeros.
template <int Bytes>
__device__ inline void start_copy(void* to, const void* from, bool valid) {
  unsigned address = __cvta_generic_to_shared(to);
  if (Bytes == 16)
    asm volatile("{.reg .pred p; setp.eq.u32 p, %2, 0; cp.async.cg.shared.global.L2::128B [%0], [%1], 16, p;}"
                 :: "r"(address), "l"(from), "r"(int(valid)) : "memory");
  else
    asm volatile("{.reg .pred p; setp.eq.u32 p, %2, 0; cp.async.ca.shared.global.L2::128B [%0], [%1], 4, p;}"
                 :: "r"(address), "l"(from), "r"(int(valid)) : "memory");
}

__device__ inline void end_copy_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int StillInFlight>
__device__ inline void wait_for_copy_groups() {
  asm volatile("cp.async.wait_group %0;" ::"n"(StillInFlight) : "memory");
}

// A barrier for one of a block's teams of warps, so that the others may run ahead.
template <int Warps, int Teams>
__device__ inline void sync_warps(int team) {
  if (Warps == 1)
    __syncwarp();
  else if (Teams == 1)
    __syncthreads();
  else
    asm volatile("bar.sync %0, %1;" ::"r"(1 + team), "n"(32 * Warps) : "memory");
}

#if __CUDA_ARCH__ >= 900
__device__ inline void sync_cluster() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// The same place in the shared memory of another block of the cluster.
__device__ inline const float4* in_block(const float4* place, int block) {
  return static_cast<const float4*>(__cluster_map_shared_rank(place, block));
}
#else  // Every block is alone.
__device__ inline void sync_cluster() { __syncthreads(); }
__device__ inline const float4* in_block(const float4* place, int) { return place; }
#endif
