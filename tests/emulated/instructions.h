// The PTX of sm_80 that the kernels use. A function has an instruction's name, and takes its operands in their order.
#pragma once
#include "builtins.h"

namespace ptx {
using namespace emulated;

inline float half_of(unsigned pair, int half) { return __uint_as_float(pair >> 16 * half << 16); }

inline unsigned to_bfloat16(float x) {
  unsigned bits = __float_as_uint(x);
  return x != x ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

inline void setp_eq_u32(bool& p, unsigned a, unsigned b) { p = a == b; }
inline void setp_ne_b32(bool& p, unsigned a, unsigned b) { p = a != b; }
inline void selp_b32(int& d, int a, int b, bool p) { d = p ? a : b; }
inline void cvt_rn_bf16x2_f32(unsigned& d, float high, float low) { d = to_bfloat16(high) << 16 | to_bfloat16(low); }

inline void fma_rn_bf16x2(unsigned& d, unsigned a, unsigned b, unsigned c) {
  auto half = [=](int i) { return std::fma(half_of(a, i), half_of(b, i), half_of(c, i)); };
  cvt_rn_bf16x2_f32(d, half(1), half(0));
}

inline void prmt_b32(unsigned& d, unsigned low, unsigned high, unsigned choice) {
  d = 0;
  for (int i = 0; i < 4; ++i, choice >>= 4) {
    unsigned byte = (choice & 4 ? high : low) >> 8 * (choice & 3) & 255;
    d |= (choice & 8 ? byte / 128 * 255 : byte) << 8 * i;
  }
}

inline void bar_sync(int number, int threads) { attend(cluster[rank].barriers[number], threads); }
inline void bar_arrive(int number, int threads) { cluster[rank].barriers[number].arrive(threads); }

// Its target holds rubbish from its start until it is waited for.
inline void cp_async_ca_shared_global(unsigned to, const void* from, int bytes, bool zeros = false) {
  require(zeros || std::uintptr_t(from) % bytes == 0, "a copy's source is misaligned");
  std::memset(at(to, bytes), -1, bytes);
  self().copies.open.push_back([=] { zeros ? std::memset(at(to, bytes), 0, bytes) : std::memcpy(at(to, bytes), from, bytes); });
}
inline constexpr auto cp_async_ca_shared_global_L2_128B = cp_async_ca_shared_global;
inline constexpr auto cp_async_cg_shared_global_L2_128B = cp_async_ca_shared_global;
inline void cp_async_cg_shared_global(unsigned to, const void* from, int bytes) { cp_async_ca_shared_global(to, from, bytes); }
inline void cp_async_commit_group() { self().copies.close(); }
inline void cp_async_wait_group(int pending) { self().copies.finish_all_but(pending); }
inline void cp_async_wait_all() { cp_async_commit_group(), cp_async_wait_group(0); }

// A warp's 16 x 16 values of BF16, four pairs a thread.
struct Fragment { unsigned pairs[4]; };

inline float value_in(auto fragment_of, int row, int k) {
  return half_of(fragment_of(row % 8 * 4 + k % 8 / 2).pairs[k / 8 * 2 + row / 8], k % 2);
}

inline void mma_sync_aligned_m16n8k16_row_col_f32_bf16_bf16_f32(
    float& d0, float& d1, float& d2, float& d3, unsigned a0, unsigned a1, unsigned a2, unsigned a3, unsigned b0,
    unsigned b1, float c0, float c1, float c2, float c3) {
  struct Both : Fragment { unsigned b[2]; };
  auto of = exchange(Both{{a0, a1, a2, a3}, {b0, b1}});
  auto plus_product = [&](float sum, int i) {
    int row = lane() / 4 + i / 2 * 8, column = lane() % 4 * 2 + i % 2;
    for (int k = 0; k < 16; ++k) sum += value_in(of, row, k) * half_of(of(4 * column + k % 8 / 2).b[k / 8], k % 2);
    return sum;
  };
  d0 = plus_product(c0, 0), d1 = plus_product(c1, 1), d2 = plus_product(c2, 2), d3 = plus_product(c3, 3);
}

inline void mma_sync_aligned_m8n8k4_row_col_f64_f64_f64_f64(double& d0, double& d1, double a, double b, double c0, double c1) {
  auto of = exchange(std::pair(a, b));
  d0 = c0, d1 = c1;
  for (int k = 0; k < 4; ++k) {
    double from_a = of(lane() / 4 * 4 + k).first;
    d0 += from_a * of(lane() % 4 * 8 + k).second, d1 += from_a * of(lane() % 4 * 8 + 4 + k).second;
  }
}
}  // namespace ptx
