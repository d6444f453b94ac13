// The PTX of sm_90 that the kernels use, for BF16. Proxies and the order of memory are not modelled.
#pragma once
#include "instructions.h"

namespace ptx {
inline void ignored(auto...) {}
#define griddepcontrol_launch_dependents ignored
#define griddepcontrol_wait ignored
#define prefetch_tensormap ignored
#define cp_async_bulk_prefetch_tensor_2d_L2_global ignored
#define createpolicy_fractional_L2_evict_first_b64 ignored
#define fence_mbarrier_init_release_cluster ignored
#define fence_proxy_async_shared_cta ignored
#define setmaxnreg_inc_sync_aligned_u32 ignored
#define setmaxnreg_dec_sync_aligned_u32 ignored

inline void elect_sync(bool& elected, unsigned) { __syncwarp(), elected = lane() == 0; }
inline void max_xorsign_abs_bf16x2(unsigned& d, unsigned a, unsigned b) {
  d = std::max(a & 0x7FFF0000, b & 0x7FFF0000) | std::max(a & 0x7FFF, b & 0x7FFF) | (a ^ b) & 0x80008000;
}
inline void st_shared_v4_b32(unsigned to, auto... words) { *reinterpret_cast<uint4*>(at(to, 16)) = {words...}; }
inline void red_global_add_v2_f32(float* to, float x, float y) { to[0] += x, to[1] += y; }
inline void mapa_shared_cluster_u32(unsigned& d, unsigned address, int block) { d = (block + 1) << 24 | address; }

inline void barrier_cluster_arrive() { self().cluster_round = cluster_barrier.arrive(cluster.size() * blockDim.x); }
inline void barrier_cluster_arrive_relaxed() { barrier_cluster_arrive(); }
inline void barrier_cluster_wait() { wait_until([round = self().cluster_round] { return cluster_barrier.round != round; }); }

inline void store_matrices(unsigned row, unsigned upper, unsigned lower, bool transposed) {
  auto row_of = exchange(row);
  for (int i = 0; i < 4; ++i) {
    int down = lane() / 4, across = lane() % 4 * 2 + i % 2;
    if (transposed) std::swap(down, across);
    reinterpret_cast<std::uint16_t*>(at(row_of(i / 2 * 8 + down), 16))[across] = (i / 2 ? lower : upper) >> i % 2 * 16;
  }
}
inline void stmatrix_sync_aligned_m8n8_x2_shared_b16(auto... operands) { store_matrices(operands..., false); }
inline void stmatrix_sync_aligned_m8n8_x2_trans_shared_b16(auto... operands) { store_matrices(operands..., true); }

struct Barrier {
  int bytes_due;
  unsigned arrivals : 12, arrivals_due : 12, phase : 1, is_rubbish : 7;
};

inline Barrier& barrier_at(unsigned address) { return *reinterpret_cast<Barrier*>(at(address, 8)); }

inline void count(unsigned address, int arrivals, int bytes) {
  Barrier& barrier = barrier_at(address);
  require(!barrier.is_rubbish && int(barrier.arrivals_due) >= arrivals, "a barrier is not set up for this");
  barrier.arrivals_due -= arrivals, barrier.bytes_due -= bytes;
  if (!barrier.arrivals_due && !barrier.bytes_due) barrier.arrivals_due = barrier.arrivals, barrier.phase ^= 1;
}

inline void mbarrier_init_shared_cta_b64(unsigned address, unsigned arrivals) { barrier_at(address) = {0, arrivals, arrivals}; }
inline void mbarrier_arrive_expect_tx_shared_cta_b64(unsigned address, int bytes) { count(address, 1, -bytes); }
inline void mbarrier_arrive_shared_cta_b64(unsigned address) { count(address, 1, 0); }
inline void mbarrier_arrive_shared_cluster_b64(unsigned address) { count(address, 1, 0); }

inline void mbarrier_try_wait_parity_shared_cta_b64(bool& done, unsigned address, unsigned parity) {
  require(!barrier_at(address).is_rubbish, "a barrier is not set up");
  wait_until([=] { return barrier_at(address).phase != parity; }), done = true;
}

inline void st_async_shared_cluster_mbarrier_complete_tx_bytes_v4_f32(unsigned to, float x, float y, float z, float w,
                                                                      unsigned barrier) {
  under_way.push_back([=] { *reinterpret_cast<float4*>(at(to, 16)) = {x, y, z, w}, count(barrier, 0, 16); });
}

inline unsigned swizzled(unsigned address, int row_bytes) { return row_bytes ? address ^ (address >> 3 & (row_bytes - 16)) : address; }

// A tensor map of a matrix.
struct Map {
  char* matrix;
  int item_bytes, rows, columns, box_rows, box_columns, swizzle_bytes;

  // Calls `visit` with each item's place in shared memory, and with that in the matrix or null.
  void each(unsigned box, int top, int left, auto visit) const {
    require(box % 128 == 0 && box_rows <= 256 && (!swizzle_bytes || box_columns * item_bytes == swizzle_bytes), "a bad box");
    for (int row = top; row < top + box_rows; ++row)
      for (int column = left; column < left + box_columns; ++column, box += item_bytes)
        visit(at(swizzled(box, swizzle_bytes), item_bytes),
              row < rows && column < columns ? matrix + (size_t(row) * columns + column) * item_bytes : nullptr);
  }
};

inline void cp_async_bulk_tensor_2d_shared_cluster_global_mbarrier_complete_tx_bytes(
    unsigned to, const void* described, int left, int top, unsigned barrier, std::uint64_t /* policy */ = 0) {
  Map map = *static_cast<const Map*>(described);
  map.each(to, top, left, [&](char* place, char*) { std::memset(place, -1, map.item_bytes); });
  under_way.push_back([=, to = in_cluster(to), barrier = in_cluster(barrier)] {
    map.each(to, top, left, [&](char* place, char* item) { std::memcpy(place, item ? item : "\0\0\0", map.item_bytes); });
    count(barrier, 0, map.box_rows * map.box_columns * map.item_bytes);
  });
}

inline void cp_async_bulk_tensor_2d_shared_cluster_global_mbarrier_complete_tx_bytes_multicast_cluster(
    unsigned to, const void* map, int left, int top, unsigned barrier, unsigned mask, std::uint64_t /* policy */ = 0) {
  for (unsigned block = 1 << 24; mask; mask >>= 1, block += 1 << 24)
    if (mask & 1)
      cp_async_bulk_tensor_2d_shared_cluster_global_mbarrier_complete_tx_bytes(block | to, map, left, top, block | barrier);
}

#define cp_async_bulk_tensor_2d_shared_cluster_global_mbarrier_complete_tx_bytes_L2_cache_hint \
  cp_async_bulk_tensor_2d_shared_cluster_global_mbarrier_complete_tx_bytes
#define cp_async_bulk_tensor_2d_shared_cluster_global_mbarrier_complete_tx_bytes_multicast_cluster_L2_cache_hint \
  cp_async_bulk_tensor_2d_shared_cluster_global_mbarrier_complete_tx_bytes_multicast_cluster

inline void cp_async_bulk_tensor_2d_global_shared_cta_bulk_group(const void* described, int left, int top, unsigned from) {
  self().stores.open.push_back([=, map = *static_cast<const Map*>(described)] {
    map.each(from, top, left, [&](char* place, char* item) { item&& std::memcpy(item, place, map.item_bytes); });
  });
}

inline void cp_async_bulk_commit_group() { self().stores.close(); }
inline void cp_async_bulk_wait_group_read(int pending) { self().stores.finish_all_but(pending); }

// A value of the operand of wgmma that is so described. `outer` counts along m or n.
inline float described_value(std::uint64_t description, bool across, int outer, int k) {
  auto field = [=](int bit) { return unsigned(description >> bit & 0x3FFF) << 4; };
  unsigned row_bytes = 256 >> (description >> 62), in_row = row_bytes / 2, row = across ? k : outer;
  unsigned within = across ? outer / in_row * field(16) + outer % in_row * 2 : 2 * k;
  unsigned address = swizzled(field(0) + row / 8 * field(32) + row % 8 * row_bytes + within, row_bytes);
  return half_of(*reinterpret_cast<std::uint16_t*>(at(address, 2)), 0);
}

// `a` gives the values of this thread's upper and lower row. `sums` is a list of registers, such as "s100,s101".
inline void start_product(int n, const char* sums, auto a, std::uint64_t b, bool adds, bool b_across) {
  self().products.open.push_back([=] {
    float* sum = self().named_registers + std::atoi(sums + 1);
    for (int i = 0; i < n / 2; ++i, ++sum) {
      if (!adds) *sum = 0;
      for (int k = 0; k < 16; ++k) *sum += a(i / 2 % 2, k) * described_value(b, b_across, i / 4 * 8 + lane() % 4 * 2 + i % 2, k);
    }
  });
}

inline void wgmma_mma_async_sync_aligned_m64nk16_f32(int n, const char* type, const char*, const char* sums, std::uint64_t a,
                                                     std::uint64_t b, bool adds, int, int, bool a_across, bool b_across) {
  require(type[0] == 'b', "only BF16 is emulated");
  int top = threadIdx.x % 128 / 32 * 16 + lane() / 4;
  start_product(n, sums, [=](int lower, int k) { return described_value(a, a_across, top + 8 * lower, k); }, b, adds, b_across);
}

inline void wgmma_mma_async_sync_aligned_m64nk16_f32_bf16_bf16(int n, const char* sums, unsigned a0, unsigned a1, unsigned a2,
                                                               unsigned a3, std::uint64_t b, bool adds, int, int, bool b_across) {
  auto of = exchange(Fragment{a0, a1, a2, a3});
  float rows[2][16];
  for (int i = 0; i < 32; ++i) rows[i / 16][i % 16] = value_in(of, lane() / 4 + i / 16 * 8, i % 16);
  start_product(n, sums, [=](int lower, int k) { return rows[lower][k]; }, b, adds, b_across);
}

inline void wgmma_fence_sync_aligned() { __syncwarp(); }
inline void wgmma_commit_group_sync_aligned() { self().products.close(); }
inline void wgmma_wait_group_sync_aligned(int pending) { self().products.finish_all_but(pending), __syncwarp(); }
inline void mov_f32(float& d, int named_register) { d = self().named_registers[named_register]; }
inline void mov_f32(int named_register, float value) { self().named_registers[named_register] = value; }

// Clusters run one after another, so a flag that is not there yet never will be.
inline void st_release_gpu_global_b64(auto* to, auto value) { *to = value; }
inline void ld_acquire_gpu_global_b64(auto& d, auto* from) {
  d = *from;
  require(d && ~d, "a flag that nothing raises");
}
}  // namespace ptx
