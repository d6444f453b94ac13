// The element types of the CUDA C++ kernels. cuda_fp16.h and cuda_bf16.h would double their build time.
#pragma once

using u32 = unsigned;
using u64 = unsigned long long;

enum Type { float16, bfloat16, float32 };
constexpr int output_bytes = OUTPUT == float32 ? 4 : 2;

// Two neighbouring inputs.
__device__ inline float2 widen(u32 pair) {
  if constexpr (INPUT == bfloat16) return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000)};
  float2 wide;
  asm("{.reg .f16 x, y; mov.b32 {x, y}, %2; cvt.f32.f16 %0, x; cvt.f32.f16 %1, y;}"
      : "=f"(wide.x), "=f"(wide.y) : "r"(pair));
  return wide;
}

// Two neighbouring 16-bit outputs.
__device__ inline u32 narrow(float x, float y) {
  u32 pair;
  if constexpr (OUTPUT == bfloat16) asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(x), "f"(y));
  else asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(x), "f"(y));
  return pair;
}

__device__ inline void store_one(void* c, size_t index, float x) {
  if constexpr (OUTPUT == float32) static_cast<float*>(c)[index] = x;
  else static_cast<unsigned short*>(c)[index] = narrow(x, 0);
}

// `index` is even.
__device__ inline void store_two(void* c, size_t index, float x, float y) {
  if constexpr (OUTPUT == float32) static_cast<float2*>(c)[index / 2] = {x, y};
  else static_cast<u32*>(c)[index / 2] = narrow(x, y);
}
