// C = A * B for an A of very few rows (ROWS), where all that counts is how fast B streams in.
// A thread reads B 16 bytes at a time, with GEMV_UNROLL reads in flight, and GEMV_LANES neighbouring
// threads read one contiguous stretch.
#include "numbers.cuh"
#include "overlap.cuh"

constexpr int lines = GEMV_THREADS / GEMV_LANES;  // Rows of the stored B that a block reads at once.

struct Eight {
  float of[8];
};

__device__ inline Eight widen(uint4 bits) {
  float2 p = widen(bits.x), q = widen(bits.y), r = widen(bits.z), s = widen(bits.w);
  return {p.x, p.y, q.x, q.y, r.x, r.y, s.x, s.y};
}

// B is read once, so it bypasses L1, which then keeps A. `no_allocate` also makes L2 drop B first.
// Gives zeros unless `inside`.
__device__ inline uint4 stream(const uint4* address, bool inside) {
  uint4 bits{};
  if constexpr (STREAM_B)
    asm volatile("{.reg .pred p; setp.ne.b32 p, %5, 0; @p ld.global.L1::no_allocate.v4.b32 {%0, %1, %2, %3}, [%4];}"
                 : "+r"(bits.x), "+r"(bits.y), "+r"(bits.z), "+r"(bits.w) : "l"(address), "r"(int(inside)));
  else
    asm volatile("{.reg .pred p; setp.ne.b32 p, %5, 0; @p ld.global.cg.v4.b32 {%0, %1, %2, %3}, [%4];}"
                 : "+r"(bits.x), "+r"(bits.y), "+r"(bits.z), "+r"(bits.w) : "l"(address), "r"(int(inside)));
  return bits;
}

// Adds up the threads of a warp whose numbers differ only in the bits from `Low` up to, but without, `High`.
template <int Low, int High>
__device__ inline float add_across(float value) {
#pragma unroll
  for (int bit = Low; bit < High; bit *= 2) value += __shfl_xor_sync(~0u, value, bit);
  return value;
}

#if TRANSPOSE_B

// A line is a column of C, and its lanes share k.
extern "C" __global__ __launch_bounds__(GEMV_THREADS) void gemv(void* c, const uint4* a, const uint4* b, int n, int k) {
  int lane = threadIdx.x % GEMV_LANES, column = blockIdx.x * lines + threadIdx.x / GEMV_LANES, length = k / 8;
  let_next_kernel_start();
  wait_for_last_kernel();

  float sums[ROWS] = {};
  for (int first = lane; first < length; first += GEMV_UNROLL * GEMV_LANES) {
    uint4 bits[GEMV_UNROLL];
#pragma unroll
    for (int i = 0, at = first; i < GEMV_UNROLL; ++i, at += GEMV_LANES)
      bits[i] = stream(b + size_t(column) * length + at, at < length && column < n);
#pragma unroll
    for (int i = 0, at = first; i < GEMV_UNROLL; ++i, at += GEMV_LANES) {
      Eight weights = widen(bits[i]);
#pragma unroll
      for (int row = 0; row < ROWS; ++row) {
        Eight values = widen(at < length ? a[size_t(row) * length + at] : uint4{});
#pragma unroll
        for (int j = 0; j < 8; ++j) sums[row] += values.of[j] * weights.of[j];
      }
    }
  }
#pragma unroll
  for (int row = 0; row < ROWS; ++row) {
    float sum = add_across<1, GEMV_LANES>(sums[row]);
    if (lane == 0 && column < n) store_one(c, size_t(row) * n + column, sum);
  }
}

#else

// A lane is eight columns of C, and the lines share k.
extern "C" __global__ __launch_bounds__(GEMV_THREADS) void gemv(void* c, const unsigned short* a, const uint4* b, int n, int k) {
  constexpr int warps = GEMV_THREADS / 32, width = 8 * GEMV_LANES;
  int lane = threadIdx.x % GEMV_LANES, across = blockIdx.x * GEMV_LANES + lane, length = n / 8;
  let_next_kernel_start();
  wait_for_last_kernel();

  float sums[ROWS][8] = {};
  for (int first = threadIdx.x / GEMV_LANES; first < k; first += GEMV_UNROLL * lines) {
    uint4 bits[GEMV_UNROLL];
    u32 values[GEMV_UNROLL][ROWS];
#pragma unroll
    for (int i = 0, at = first; i < GEMV_UNROLL; ++i, at += lines) {
      bits[i] = stream(b + size_t(at) * length + across, at < k && across < length);
#pragma unroll
      for (int row = 0; row < ROWS; ++row) values[i][row] = at < k ? a[size_t(row) * k + at] : 0;
    }
#pragma unroll
    for (int i = 0; i < GEMV_UNROLL; ++i) {
      Eight weights = widen(bits[i]);
#pragma unroll
      for (int row = 0; row < ROWS; ++row)
#pragma unroll
        for (int j = 0; j < 8; ++j) sums[row][j] += widen(values[i][row]).x * weights.of[j];
    }
  }

  __shared__ float partial[warps][ROWS * width];
#pragma unroll
  for (int row = 0; row < ROWS; ++row)
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      float sum = add_across<GEMV_LANES, 32>(sums[row][j]);
      if (threadIdx.x % 32 == lane) partial[threadIdx.x / 32][row * width + 8 * lane + j] = sum;
    }
  __syncthreads();
  for (int i = threadIdx.x; i < ROWS * width; i += GEMV_THREADS) {
    float sum = 0;
#pragma unroll
    for (int warp = 0; warp < warps; ++warp) sum += partial[warp][i];
    if (int column = blockIdx.x * width + i % width; column < n) store_one(c, size_t(i / width) * n + column, sum);
  }
}

#endif
