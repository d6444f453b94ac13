// What CUDA C++ has without a header.
#pragma once
#include "threads.h"

#define __CUDA_ARCH__ 900
#define __host__
#define __device__
#define __global__
#define __shared__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes)
using std::copysign, std::fabs, std::fma, std::max, std::min, std::sqrt;

struct alignas(8) uint2 { unsigned x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
struct alignas(8) float2 { float x, y; };
struct alignas(16) float4 { float x, y, z, w; };

inline void __syncwarp() { emulated::exchange(0); }
inline void __syncthreads() { emulated::attend(emulated::cluster[emulated::rank].barriers[0], blockDim.x); }

template <typename T>
T __shfl_sync(unsigned, T value, int from, int width = 32) {
  return emulated::exchange(value)(emulated::lane() / width * width + from % width);
}

template <typename T>
T __shfl_xor_sync(unsigned, T value, int bits) {
  return emulated::exchange(value)(emulated::lane() ^ bits);
}

inline unsigned __reduce_max_sync(unsigned, unsigned value) {
  auto of = emulated::exchange(value);
  for (int i = 0; i < 32; ++i) value = max(value, of(i));
  return value;
}

inline unsigned __ballot_sync(unsigned, bool holds) {
  auto of = emulated::exchange(holds);
  unsigned bits = 0;
  for (int i = 0; i < 32; ++i) bits |= unsigned(of(i)) << i;
  return bits;
}

inline bool __all_sync(unsigned mask, bool holds) { return __ballot_sync(mask, holds) == mask; }

inline size_t __cvta_generic_to_shared(const void* place) { return static_cast<const char*>(place) - on_chip; }

inline void* __cluster_map_shared_rank(const void* place, int rank) {
  return emulated::at((rank + 1) << 24 | __cvta_generic_to_shared(place), 1);
}

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) {
  return (std::uint64_t(high) << 32 | low) >> by % 32;
}

inline unsigned __float_as_uint(float a) { return std::bit_cast<unsigned>(a); }
inline float __uint_as_float(unsigned a) { return std::bit_cast<float>(a); }
inline int __double2hiint(double a) { return std::bit_cast<std::uint64_t>(a) >> 32; }
inline int __double2loint(double a) { return std::bit_cast<std::uint64_t>(a); }
inline double __hiloint2double(int high, unsigned low) { return std::bit_cast<double>(std::uint64_t(high) << 32 | low); }
template <typename T> T __ldcg(const T* from) { return *from; }
