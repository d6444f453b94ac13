// Hopper's instructions, a function each. An address of type u32 is in shared memory.
#pragma once
#include "numbers.cuh"

// True in one thread of the warp. Unlike with a test of threadIdx, the compiler knows that it is only one.
__device__ inline bool is_elected() {
  int elected;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p;}" : "=r"(elected));
  return elected;
}

// Adds atomically to two neighbours in global memory.
__device__ inline void add_two(float* to, float x, float y) {
  asm volatile("red.global.add.v2.f32 [%0], {%1, %2};" ::"l"(to), "f"(x), "f"(y) : "memory");
}

// What a thread wrote before it stored is there for a thread of any block that has loaded the value.
__device__ inline void store_releasing(u64* to, u64 value) {
  asm volatile("st.release.gpu.global.b64 [%0], %1;" ::"l"(to), "l"(value) : "memory");
}

__device__ inline u64 load_acquiring(const u64* from) {
  u64 value;
  asm volatile("ld.acquire.gpu.global.b64 %0, [%1];" : "=l"(value) : "l"(from) : "memory");
  return value;
}

__device__ inline void write(u32 address, uint4 v) {
  asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(address), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w) : "memory");
}

__device__ inline void write(u32 address, float4 v) {
  write(address, uint4{__float_as_uint(v.x), __float_as_uint(v.y), __float_as_uint(v.z), __float_as_uint(v.w)});
}

// A warp's two 8 x 8 matrices of 16-bit values, each `Transposed` or not. Its first 16 lanes give the rows' addresses.
template <bool Transposed>
__device__ inline void write_fragment(u32 row, u32 upper, u32 lower) {
  if constexpr (Transposed)
    asm volatile("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%0], {%1, %2};" ::"r"(row), "r"(upper), "r"(lower) : "memory");
  else
    asm volatile("stmatrix.sync.aligned.m8n8.x2.shared.b16 [%0], {%1, %2};" ::"r"(row), "r"(upper), "r"(lower) : "memory");
}

// ---- Barriers in shared memory. One completes a phase when its arrivals and its expected bytes are in.

__device__ inline void barrier_init(u32 barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

__device__ inline void barrier_wait(u32 barrier, u32 parity) {
  asm volatile("{.reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra again;}"
               ::"r"(barrier), "r"(parity) : "memory");
}

__device__ inline void barrier_expect(u32 barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

__device__ inline void barrier_arrive(u32 barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

// ---- The blocks of a cluster, which reach each other's shared memory.

__device__ inline u32 in_block(u32 address, int rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

__device__ inline void barrier_arrive(u32 barrier, int rank) {
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(in_block(barrier, rank)) : "memory");
}

// Writes to block `rank`, and counts the bytes as they arrive on its `barrier`.
__device__ inline void send(float4 v, u32 address, u32 barrier, int rank) {
  asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, [%5];"
               ::"r"(in_block(address, rank)), "f"(v.x), "f"(v.y), "f"(v.z), "f"(v.w), "r"(in_block(barrier, rank))
               : "memory");
}

// The two halves of the cluster's barrier. It does not wait for earlier writes to land.
__device__ inline void arrive_in_cluster() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
__device__ inline void wait_for_cluster() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

// ---- The copy engine (TMA). It moves one box of a matrix, reading zeros and dropping writes past the edge.

struct alignas(64) TensorMap {
  char opaque[128];
};

__device__ inline void prefetch(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map)); }

// Only as far as L2, which later writes to the matrix keep up to date.
__device__ inline void prefetch_box(const TensorMap& map, int row, int column) {
  asm volatile("cp.async.bulk.prefetch.tensor.2d.L2.global [%0, {%1, %2}];" ::"l"(&map), "r"(column), "r"(row));
}

// With several `Receivers`, the box and its bytes' arrival reach each block whose rank is a bit of `mask`.
// What `Streams` is the first to leave L2. Other loads must have no policy at all: with evict_normal, a kernel
// whose blocks all read the same lines takes up to a quarter longer.
template <int Receivers, bool Streams = false>
__device__ inline void load_box(u32 to, const TensorMap& map, int row, int column, u32 barrier, unsigned short mask) {
  u64 policy;
  if constexpr (Streams) asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  if constexpr (Receivers > 1 && Streams)
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster.L2::cache_hint"
                 " [%0], [%1, {%2, %3}], [%4], %5, %6;"
                 ::"r"(to), "l"(&map), "r"(column), "r"(row), "r"(barrier), "h"(mask), "l"(policy) : "memory");
  else if constexpr (Receivers > 1)
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
                 " [%0], [%1, {%2, %3}], [%4], %5;"
                 ::"r"(to), "l"(&map), "r"(column), "r"(row), "r"(barrier), "h"(mask) : "memory");
  else if constexpr (Streams)
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
                 " [%0], [%1, {%2, %3}], [%4], %5;"
                 ::"r"(to), "l"(&map), "r"(column), "r"(row), "r"(barrier), "l"(policy) : "memory");
  else
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
                 ::"r"(to), "l"(&map), "r"(column), "r"(row), "r"(barrier) : "memory");
}

// Shows this thread's writes to shared memory to the copy engine and the tensor cores.
__device__ inline void publish_writes() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// If it `Adds`, each element is added atomically to the one that is there.
template <bool Adds>
__device__ inline void store_box(const TensorMap& map, int row, int column, u32 from) {
  if constexpr (Adds)
    asm volatile("cp.reduce.async.bulk.tensor.2d.global.shared::cta.add.bulk_group [%0, {%1, %2}], [%3];"
                 ::"l"(&map), "r"(column), "r"(row), "r"(from) : "memory");
  else
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
                 ::"l"(&map), "r"(column), "r"(row), "r"(from) : "memory");
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

// Until all but this thread's `Pending` latest stores have read their shared memory.
template <int Pending>
__device__ inline void wait_for_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}

// Where the copy engine puts a byte of a box whose rows are `RowBytes` long: 16-byte pieces trade places,
// so that a column spreads over the banks.
template <int RowBytes>
__device__ inline u32 swizzled(u32 offset) {
  return offset ^ (offset >> 3 & (RowBytes - 16));
}

// ---- The tensor cores (wgmma). Four warps multiply 64 x 16 by 16 x N, both in shared memory.

// Tells wgmma how an operand lies: in swizzled rows of `RowBytes`, and in panels `PanelBytes` apart.
template <int RowBytes, int PanelBytes>
__device__ inline u64 describe(u32 address, int offset) {
  constexpr u64 mode = RowBytes == 128 ? 1 : RowBytes == 64 ? 2 : 3;
  constexpr u32 high = mode << 30 | 8 * RowBytes >> 4;
  return u64(high) << 32 | (((address & 0x3ffff) >> 4) + (offset >> 4) + (PanelBytes >> 4 << 16));
}

// The sums are PTX registers, named s100, s101 and so on. As C++ variables, they would need an asm
// statement written out for every N.
__device__ __forceinline__ void declare_sums() { asm volatile(".reg .f32 s<356>;"); }

template <char... Letters>
struct Text {
  static constexpr char text[] = {Letters..., 0};
  template <int Number>
  using WithName = Text<Letters..., ',', 's', '0' + Number / 100, '0' + Number / 10 % 10, '0' + Number % 10>;
};

// Each list extends the one before it, so the compiler works out a common beginning only once.
template <int First, int Last>
struct Names : Names<First, Last - 1>::template WithName<Last> {};
template <int Only>
struct Names<Only, Only> : Text<'s', '0' + Only / 100, '0' + Only / 10 % 10, '0' + Only % 10> {};

template <int Count, int First = 0>
__device__ __forceinline__ void read_sums(float* sums) {
  if constexpr (Count == 1) {
    asm volatile("mov.f32 %0, s%1;" : "=f"(sums[First]) : "n"(100 + First));
  } else {
    read_sums<Count / 2, First>(sums);
    read_sums<Count - Count / 2, First + Count / 2>(sums);
  }
}

template <int Count, int First = 0>
__device__ __forceinline__ void write_sums(const float* sums) {
  if constexpr (Count == 1) {
    asm volatile("mov.f32 s%1, %0;" ::"f"(sums[First]), "n"(100 + First));
  } else {
    write_sums<Count / 2, First>(sums);
    write_sums<Count - Count / 2, First + Count / 2>(sums);
  }
}

template <Type> struct InPtx { static constexpr char name[] = "f16"; };
template <> struct InPtx<bfloat16> { static constexpr char name[] = "bf16"; };

// Into the N / 2 sums from `First` on. An operand is `Across` if its rows in memory run across k, not along it.
template <int N, int First, bool AAcross, bool BAcross>
__device__ __forceinline__ void multiply(u64 a, u64 b, bool adds) {
  asm volatile("{.reg .pred adds; setp.ne.b32 adds, %2, 0;"
               " wgmma.mma_async.sync.aligned.m64n%3k16.f32.%4.%4 {%5}, %0, %1, adds, 1, 1, %6, %7;}"
               ::"l"(a), "l"(b), "r"(int(adds)), "n"(N), "C"(InPtx<INPUT>::name),
               "C"(Names<100 + First, 99 + First + N / 2>::text), "n"(int(AAcross)), "n"(int(BAcross)) : "memory");
}

__device__ inline void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void end_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Until all but the `Pending` latest groups of products are done.
template <int Pending>
__device__ inline void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// ---- Barriers between warpgroups, by number.

template <int Warpgroups>
__device__ inline void warpgroups_sync(int number) {
  asm volatile("bar.sync %0, %1;" ::"r"(number), "n"(128 * Warpgroups) : "memory");
}

__device__ inline void pair_arrive(int number) { asm volatile("bar.arrive %0, 256;" ::"r"(number) : "memory"); }
